// A model as it arrives: numbers and arrays by name. Nothing in it is trusted, so each accessor
// takes the shape or the range that the caller is going to rely on.
//
// tfgcnn/tasks/classify/core_model.py lists the names.

#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace tfgcnn {

// No size or index of a model is larger, so a product of two fits in 64 bits.
constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();

inline void require(bool holds, const std::string& name, const char* fault) {
  if (!holds) throw std::invalid_argument(name + " " + fault);
}

enum class Type : uint8_t { kFloat32, kInt8, kUint8, kUint16, kInt32, kInt64 };

// It has `rows * width` values, which need not be aligned. They must outlive the classifier.
struct Array {
  Type type;
  size_t rows, width;
  const std::byte* data;

  size_t size() const { return rows * width; }

  template <typename T>
  T at(size_t index) const {
    T value;
    std::memcpy(&value, data + index * sizeof(T), sizeof(T));
    return value;
  }
};

struct Stored {
  std::map<std::string, double> settings;
  std::map<std::string, Array> arrays;

  bool has(const std::string& name) const { return settings.count(name) + arrays.count(name) > 0; }

  double number(const std::string& name, double least, double most) const {
    const auto found = settings.find(name);
    require(found != settings.end(), name, "is missing");
    require(found->second >= least && found->second <= most, name, "is out of range");
    return found->second;
  }

  size_t size(const std::string& name, size_t least, size_t most = kLargestSize) const {
    return static_cast<size_t>(number(name, static_cast<double>(least), static_cast<double>(most)));
  }

  bool flag(const std::string& name) const { return size(name, 0, 1) == 1; }

  const Array& array(const std::string& name) const {
    const auto found = arrays.find(name);
    require(found != arrays.end(), name, "is missing");
    const Array& array = found->second;
    require(array.rows <= kLargestSize && array.width <= kLargestSize, name, "is too large");
    return array;
  }

  std::vector<float> floats(const std::string& name, size_t size) const {
    const Array& found = array(name);
    require(found.type == Type::kFloat32 && found.size() == size, name, "has the wrong shape");
    std::vector<float> values(size);
    for (size_t i = 0; i < size; ++i) values[i] = found.at<float>(i);
    return values;
  }

  std::vector<uint64_t> keys(const std::string& name) const {
    const Array& found = array(name);
    require(found.type == Type::kInt64 && found.width == 1, name, "has the wrong shape");
    std::vector<uint64_t> values(found.rows);
    for (size_t i = 0; i < found.rows; ++i) values[i] = found.at<uint64_t>(i);
    return values;
  }

  // Each is under `limit`.
  std::vector<uint32_t> indices(const std::string& name, size_t limit) const {
    const Array& found = array(name);
    const Type type = found.type;
    require(type == Type::kUint8 || type == Type::kUint16 || type == Type::kInt32, name,
            "has the wrong type");
    std::vector<uint32_t> values(found.size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = type == Type::kUint8    ? found.at<uint8_t>(i)
                  : type == Type::kUint16 ? found.at<uint16_t>(i)
                                          : found.at<uint32_t>(i);
      require(values[i] < limit, name, "is out of range");
    }
    return values;
  }

  // Takes the sizes of consecutive parts of `total` items. Returns each one's start, and the end.
  std::vector<uint32_t> bounds(const std::string& name, size_t total) const {
    std::vector<uint32_t> bounds{0};
    for (const uint32_t size : indices(name, total + 1)) {
      require(size <= total - bounds.back(), name, "adds up to too much");
      bounds.push_back(bounds.back() + size);
    }
    require(bounds.back() == total, name, "adds up to too little");
    return bounds;
  }
};

}  // namespace tfgcnn
