// Convolutions that read the same vectors, in two steps. First each vector is multiplied with all
// taps of all their kernels, which gives its row. A window's response is then a sum over a few
// rows. A word's row is the same wherever it stands, so it can be kept.

#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "buffer.h"
#include "kernels.h"
#include "stored.h"
#include "table.h"

namespace tfgcnn {

class Convolutions {
 public:
  struct Scratch {
    Buffer<uint8_t> steps;
    Buffer<ByteVector> vectors;
  };

  // Those at this depth of the given branches, which are named like "branch0".
  Convolutions(const Stored& stored, const Kernels& kernels,
               const std::vector<std::string>& branches, size_t depth, size_t inputs)
      : kernels_(&kernels),
        inputs_(inputs),
        filters_(stored.size("filters", 1)),
        is_gated_(stored.flag("gated")),
        is_padded_(stored.flag("padded")),
        is_int8_(stored.flag("int8_products")),
        tap_columns_(rounded_up(outputs(), kBlockVectors * kernels.lanes)) {
    std::vector<Table> tables;
    for (const std::string& branch : branches) {
      const std::string name = branch + ".layer" + std::to_string(depth);
      const size_t width = stored.size(branch + ".width", 1);
      const Table& table = tables.emplace_back(stored, kernels, name + ".kernel", outputs());
      require(table.rows() == width * inputs, name, "has the wrong shape");
      Layer layer{width, columns_, std::vector<float>(tap_columns_)};
      const std::vector<float> bias = stored.floats(name + ".bias", outputs());
      for (size_t i = 0; i < outputs(); ++i) layer.bias[column_of(i)] = bias[i] * factor_of(i);
      layers_.push_back(std::move(layer));
      columns_ += width * tap_columns_;
    }
    floats_.zeroed(columns_ * inputs);
    for (size_t i = 0; i < tables.size(); ++i) set_panels(tables[i], layers_[i]);
    if (is_int8_) quantize_panels();
  }

  size_t row_size() const { return is_int8_ ? columns_ / 2 : columns_; }
  // The filters, and some more that are always zero.
  size_t features() const { return is_gated_ ? tap_columns_ / 2 : tap_columns_; }

  void multiply(const float* const* vectors, size_t count, float* const* rows,
                Scratch& scratch) const {
    // So many vectors stay in the cache while all the panels pass by.
    constexpr size_t kAtOnce = 60;
    for (size_t first = 0; first < count; first += kAtOnce) {
      const size_t size = std::min(kAtOnce, count - first);
      if (is_int8_) {
        const Matrix matrix{bytes_.data(), byte_depth(), columns_, scales_.data(), sums_.data()};
        kernels_->multiply_bytes(matrix, quantized(vectors + first, size, scratch), size,
                                 rows + first);
      } else {
        const Matrix matrix{floats_.data(), inputs_, columns_, nullptr, nullptr};
        kernels_->multiply_floats(matrix, vectors + first, size, rows + first);
      }
    }
  }

  // `rows` has `parts` for each of `length` places. For the kernel's width before those, and for
  // one more than that after them, it must have rows of zeros.
  Windows windows(size_t branch, const float* const* rows, size_t parts, size_t length) const {
    const Layer& layer = layers_[branch];
    const size_t reach = layer.width - 1;
    // Even a text that is too short for a window has one.
    const size_t count =
        is_padded_ ? std::max<size_t>(length, 1) : std::max(length, reach + 1) - reach;
    const float* const* first = is_padded_ ? rows - reach / 2 * parts : rows;
    return {
        first,    parts,    count, layer.width, layer.first_column, tap_columns_, layer.bias.data(),
        is_int8_, is_gated_};
  }

 private:
  struct Layer {
    size_t width, first_column;
    std::vector<float> bias;
  };

  size_t outputs() const { return is_gated_ ? 2 * filters_ : filters_; }
  size_t panel() const { return kPanelVectors * kernels_->lanes; }
  size_t byte_depth() const { return rounded_up(inputs_, kByteDepth); }

  // The second half of a gated layer's outputs are the gates. `Windows` gives their layout.
  float factor_of(size_t output) const { return output < filters_ ? 1 : -kLog2E; }

  size_t column_of(size_t output) const {
    if (!is_gated_) return output;
    const size_t lanes = kernels_->lanes, filter = output % filters_;
    return (filter / lanes * 2 + output / filters_) * lanes + filter % lanes;
  }

  // A column's first weight. The next is a panel's width further on.
  float* weights_of(size_t column) const {
    return &floats_[column / panel() * panel() * inputs_ + column % panel()];
  }

  void set_panels(const Table& kernel, const Layer& layer) {
    for (size_t tap = 0; tap < layer.width; ++tap) {
      for (size_t output = 0; output < outputs(); ++output) {
        float* weights = weights_of(layer.first_column + tap * tap_columns_ + column_of(output));
        for (size_t k = 0; k < inputs_; ++k) {
          weights[k * panel()] = kernel.at(tap * inputs_ + k, output) * factor_of(output);
        }
      }
    }
  }

  // The nearest whole number from 0 to `most`. That of NaN is 0.
  static int nearest(float value, float most) {
    const float above = value + 0.5F;
    return static_cast<int>(std::min(std::max(0.0F, above), most));
  }

  // A stored kernel has a scale for each input, which a sum of products cannot take out. So each
  // column gets one of its own.
  void quantize_panels() {
    bytes_.zeroed(columns_ * byte_depth());
    scales_.resize(columns_);
    sums_.resize(columns_);
    for (size_t column = 0; column < columns_; ++column) {
      const float* weights = weights_of(column);
      float largest = kSmallest;
      for (size_t k = 0; k < inputs_; ++k)
        largest = std::max(largest, std::abs(weights[k * panel()]));
      scales_[column] = largest / kLargestWeight;
      int8_t* steps = &bytes_[column / panel() * panel() * byte_depth()];
      for (size_t k = 0; k < inputs_; ++k) {
        const float above_least = weights[k * panel()] / scales_[column] + kLargestWeight;
        const int step = nearest(above_least, 2 * kLargestWeight) - kLargestWeight;
        const size_t lane = k / kBytesInALane * panel() + column % panel();
        steps[lane * kBytesInALane + k % kBytesInALane] = static_cast<int8_t>(step);
        sums_[column] += static_cast<float>(step);
      }
    }
    floats_ = {};
  }

  const ByteVector* quantized(const float* const* vectors, size_t count, Scratch& scratch) const {
    ByteVector* results = scratch.vectors.with_room(count);
    uint8_t* steps = scratch.steps.zeroed(count * byte_depth());
    const size_t inputs = inputs_;
    for (size_t i = 0; i < count; ++i, steps += byte_depth()) {
      const float* vector = vectors[i];
      float least = vector[0], most = vector[0];
      for (size_t k = 1; k < inputs; ++k) {
        least = std::min(least, vector[k]);
        most = std::max(most, vector[k]);
      }
      const float step = std::max(kSmallest, most - least) / kLargestStep, per_unit = 1 / step;
      for (size_t k = 0; k < inputs; ++k)
        steps[k] = nearest((vector[k] - least) * per_unit, kLargestStep);
      results[i] = {steps, least, step};
    }
    return results;
  }

  static constexpr float kSmallest = 1e-12F;

  const Kernels* kernels_;
  size_t inputs_, filters_;
  bool is_gated_, is_padded_, is_int8_;
  size_t tap_columns_, columns_ = 0;
  std::vector<Layer> layers_;
  Buffer<float> floats_;
  Buffer<int8_t> bytes_;
  std::vector<float> scales_, sums_;
};

}  // namespace tfgcnn
