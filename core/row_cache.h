// Rows that are worked out when a text first needs them, and then shared by all threads.
//
// A slot is filled once and never changes, so readers need no lock. A thread that finds one being
// filled works out the row for itself. So nobody waits, and a fork can at worst waste a slot.

#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "buffer.h"

namespace tfgcnn {

class RowCache {
 public:
  // Only the first `most_rows` slots to be claimed get a row.
  RowCache(size_t slots, size_t most_rows, size_t row_size)
      : states_(slots), most_rows_(most_rows), row_size_(row_size) {
    rows_.with_room(most_rows * row_size);
  }

  size_t slots() const { return states_.size(); }

  const float* find(size_t slot) const {
    const uint32_t state = states_[slot].load(std::memory_order_acquire);
    return state < kFirstRow ? nullptr : &rows_[(state - kFirstRow) * row_size_];
  }

  // Returns a row to fill and then to `publish`, or null.
  float* claim(size_t slot) {
    uint32_t state = states_[slot].load(std::memory_order_relaxed);
    if (state != kEmpty || used_.load(std::memory_order_relaxed) >= most_rows_) return nullptr;
    if (!states_[slot].compare_exchange_strong(state, kClaimed)) return nullptr;
    const size_t row = used_++;
    return row < most_rows_ ? &rows_[row * row_size_] : nullptr;
  }

  void publish(size_t slot, const float* row) {
    states_[slot].store(kFirstRow + (row - rows_.data()) / row_size_, std::memory_order_release);
  }

 private:
  static constexpr uint32_t kEmpty = 0, kClaimed = 1, kFirstRow = 2;

  std::vector<std::atomic<uint32_t>> states_;
  std::atomic<size_t> used_ = 0;
  size_t most_rows_, row_size_;
  Buffer<float> rows_;
};

}  // namespace tfgcnn
