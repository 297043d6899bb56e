// A table of weights, float32 or int8, which is read where it lies.

#pragma once

#include <string>
#include <vector>

#include "buffer.h"
#include "kernels.h"
#include "stored.h"

namespace tfgcnn {

class Table {
 public:
  Table(const Stored& stored, const Kernels& kernels, const std::string& name, size_t width)
      : array_(stored.array(name)), kernels_(&kernels) {
    require(is_int8() || array_.type == Type::kFloat32, name, "has the wrong type");
    require(array_.rows > 0 && width > 0 && array_.width == width, name, "has the wrong shape");
    if (!is_int8()) return;
    // So many rows share a scale. Up to this size, the reciprocal divides exactly.
    constexpr uint64_t kOne = uint64_t{1} << 32;
    const size_t group = stored.size(name + ".group", 1, kOne / array_.rows);
    reciprocal_ = (kOne + group - 1) / group;
    scales_ = stored.floats(name + ".scales", (array_.rows + group - 1) / group);
  }

  size_t rows() const { return array_.rows; }
  size_t width() const { return array_.width; }
  bool is_int8() const { return array_.type == Type::kInt8; }

  // For one that is read whole for every text, where converting would cost more than reading.
  void keep_as_floats() {
    float* values = floats_.with_room(array_.size());
    for (size_t i = 0; i < array_.size(); ++i) values[i] = at(i / width(), i % width());
    array_ = {Type::kFloat32, rows(), width(), reinterpret_cast<const std::byte*>(values)};
  }

  float at(size_t row, size_t column) const {
    const size_t index = row * width() + column;
    if (!is_int8()) return array_.at<float>(index);
    return static_cast<float>(array_.at<int8_t>(index)) * scale(row);
  }

  void prefetch(size_t row) const { __builtin_prefetch(address(row)); }

  Term term(size_t row, float weight) const {
    return {address(row), is_int8() ? weight * scale(row) : weight};
  }

  void add(const Term* terms, size_t count, float* sums) const {
    (is_int8() ? kernels_->add_bytes : kernels_->add_floats)(terms, count, width(), sums);
  }

 private:
  const std::byte* address(size_t row) const {
    return array_.data + row * (is_int8() ? width() : width() * sizeof(float));
  }

  float scale(size_t row) const { return scales_[row * reciprocal_ >> 32]; }

  Array array_;
  const Kernels* kernels_;
  uint64_t reciprocal_ = 0;
  std::vector<float> scales_;
  Buffer<float> floats_;
};

class Dense {
 public:
  Dense(const Stored& stored, const Kernels& kernels, const std::string& name, size_t inputs,
        size_t outputs)
      : kernel_(stored, kernels, name + ".kernel", outputs),
        bias_(stored.floats(name + ".bias", outputs)) {
    require(kernel_.rows() == inputs, name, "has the wrong shape");
    constexpr size_t kFitsInCache = 1 << 16;
    if (inputs * outputs <= kFitsInCache) kernel_.keep_as_floats();
  }

  size_t outputs() const { return bias_.size(); }

  // It may write over its inputs.
  void apply(const float* inputs, Buffer<Term>& scratch, float* outputs) const {
    Term* terms = scratch.with_room(kernel_.rows());
    for (size_t row = 0; row < kernel_.rows(); ++row) terms[row] = kernel_.term(row, inputs[row]);
    std::copy(bias_.begin(), bias_.end(), outputs);
    kernel_.add(terms, kernel_.rows(), outputs);
  }

 private:
  Table kernel_;
  std::vector<float> bias_;
};

}  // namespace tfgcnn
