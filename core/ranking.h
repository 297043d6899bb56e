// Putting a text's labels in order, the likeliest first. Of two that tie, the earlier comes first.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "buffer.h"

namespace tfgcnn {

class Ranking {
 public:
  // Returns the first `top` labels, which is from 1 to `size`.
  const uint32_t* of(const float* probabilities, uint32_t size, uint32_t top) {
    // Their bits are in the same order as they are, and give even NaN a place.
    int32_t* bits = bits_.with_room(size);
    std::memcpy(bits, probabilities, size * sizeof(float));
    uint32_t* order = order_.with_room(size);
    if (top == 1) {
      order[0] = std::max_element(bits, bits + size) - bits;
    } else if (size <= kFewLabels) {
      // More comparisons than a sort makes, but in vectors and with no branch to guess.
      std::fill_n(order, size, size);
      for (uint32_t label = 0; label < size; ++label) {
        const int32_t own = bits[label];
        uint32_t rank = 0;
        for (uint32_t i = 0; i < size; ++i) rank += bits[i] > own;
        while (order[rank] != size) ++rank;  // Past those that tie with it.
        order[rank] = label;
      }
    } else {
      std::iota(order, order + size, 0);
      std::partial_sort(order, order + top, order + size, [bits](uint32_t a, uint32_t b) {
        return bits[a] != bits[b] ? bits[a] > bits[b] : a < b;
      });
    }
    return order;
  }

 private:
  static constexpr uint32_t kFewLabels = 128;

  Buffer<int32_t> bits_;
  Buffer<uint32_t> order_;
};

}  // namespace tfgcnn
