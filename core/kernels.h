// The arithmetic on vectors. kernels.cpp is compiled once for each instruction set, and the
// processor that runs it decides which is used.

#pragma once

#include <cstddef>
#include <cstdint>

namespace tfgcnn {

constexpr size_t kPanelVectors = 4;  // A matrix is stored in panels that are so many vectors wide.
constexpr size_t kBlockVectors = 8;  // A convolution's columns are worked on in such blocks.
// An int8 matrix's depth is a multiple of two lanes. Its weights are from -63 to 63, and a vector's
// steps from 0 to 127, so that the sum of four products fits in 16 bits.
constexpr size_t kBytesInALane = 4, kByteDepth = 2 * kBytesInALane;
constexpr int kLargestWeight = 63, kLargestStep = 127;
constexpr float kLog2E = 1.44269504F;

// A row of a table, and what to multiply it by.
struct Term {
  const void* row;
  float weight;
};

// Float32 [panels, depth, columns of a panel].
// Or int8 [panels, depth / 4, columns of a panel, 4], with each column's scale and sum.
struct Matrix {
  const void* panels;
  size_t depth, columns;
  const float *scales, *sums;
};

// A vector as `least + step * steps[i]`.
struct ByteVector {
  const uint8_t* steps;
  float least, step;
};

// A convolution over rows that hold a token's products with each of the kernel's taps.
//
// A tap's columns alternate between a vector of values and one of their gates, which are times
// -log2(e). In packed rows each such pair is one vector, with both as bfloat16.
struct Windows {
  const float* const* rows;  // `parts` to add up for each place, and for one place past the end.
  size_t parts, count, width;
  size_t first_column, columns;  // Of the first tap.
  const float* bias;
  bool is_packed, is_gated;
};

struct Kernels {
  const char* name;
  size_t lanes;
  // Add the terms, whose rows are float32 or int8, to `width` sums.
  void (*add_floats)(const Term* terms, size_t count, size_t width, float* sums);
  void (*add_bytes)(const Term* terms, size_t count, size_t width, float* sums);
  // A vector's product does not depend on the others. Those of bytes are packed.
  void (*multiply_floats)(const Matrix&, const float* const* vectors, size_t count,
                          float* const* products);
  void (*multiply_bytes)(const Matrix&, const ByteVector* vectors, size_t count,
                         float* const* products);
  // Raises `best` to each filter's strongest response.
  void (*pool)(const Windows&, float* best);
  // Adds the gated responses to float32 [count, columns / 2].
  void (*add_responses)(const Windows&, float* features);
  void (*softmax)(float* logits, size_t size);
  void (*sigmoid)(float* logits, size_t size);
};

extern const Kernels kBaseline;
#ifdef __x86_64__
extern const Kernels kAvx2, kAvx512;
#endif

// Those that this processor can run, the fastest first, and then null.
inline const Kernels* usable_kernels(size_t rank) {
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
  if (avx2 && avx512 && rank-- == 0) return &kAvx512;
  if (avx2 && rank-- == 0) return &kAvx2;
#endif
  return rank == 0 ? &kBaseline : nullptr;
}

}  // namespace tfgcnn
