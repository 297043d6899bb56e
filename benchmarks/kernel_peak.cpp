// Measures the convolution's products against the most arithmetic that one core can do.
//
//   c++ -std=c++17 -O3 -march=native -DKERNELS=kBaseline -Icore -o kernel_peak
//       benchmarks/kernel_peak.cpp && ./kernel_peak

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <vector>

#include "convolutions.h"
#include "kernels.cpp"

namespace tfgcnn {
namespace {

constexpr size_t kWidth = 3, kChannels = 128, kFilters = 128;

// Takes the multiplications in one call. Returns the billions a second of the best of some tries.
template <typename Function>
double speed(double multiplications, Function function) {
  double best = 0;
  for (int round = 0; round < 15; ++round) {
    const int calls = static_cast<int>(2e8 / multiplications) + 1;
    const std::clock_t start = std::clock();
    for (int call = 0; call < calls; ++call) function();
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    best = std::max(best, calls * multiplications / seconds / 1e9);
  }
  return best;
}

// Fused multiplications and additions that read no memory.
double peak() {
  constexpr size_t kSums = 12, kSteps = 10'000;
  volatile float seed = 0.5F;
  return speed(kSums * kSteps * kLanes, [&] {
    const Floats factor = filled(seed);
    Floats sums[kSums];
    UNROLLED for (Floats& sum : sums) sum = filled(seed);
    for (size_t step = 0; step < kSteps; ++step) {
      UNROLLED for (Floats& sum : sums) sum = sum * factor + factor;
    }
    UNROLLED for (const Floats& sum : sums) seed = sum[0] / 2;
  });
}

double products(size_t words, bool int8) {
  const std::vector<float> values(kWidth * kChannels * 2 * kFilters, 0.1F);
  const auto* data = reinterpret_cast<const std::byte*>(values.data());
  Stored stored;
  stored.settings = {{"filters", kFilters},
                     {"gated", 1},
                     {"padded", 1},
                     {"int8_products", int8},
                     {"a.width", kWidth}};
  stored.arrays = {{"a.layer0.kernel", {Type::kFloat32, kWidth * kChannels, 2 * kFilters, data}},
                   {"a.layer0.bias", {Type::kFloat32, 2 * kFilters, 1, data}}};
  const Convolutions layer(stored, kBaseline, {"a"}, 0, kChannels);
  Convolutions::Scratch scratch;
  Buffer<float> room;
  room.zeroed(words * layer.row_size());
  std::vector<const float*> vectors;
  std::vector<float*> rows;
  for (size_t word = 0; word < words; ++word) {
    vectors.push_back(&values[word * kChannels]);
    rows.push_back(&room[word * layer.row_size()]);
  }
  return speed(words * values.size(),
               [&] { layer.multiply(vectors.data(), words, rows.data(), scratch); });
}

}  // namespace
}  // namespace tfgcnn

int main() {
  const double peak = tfgcnn::peak();
  std::printf("%s: the peak is %.1f billion multiplications a second.\n", tfgcnn::kName, peak);
  for (const size_t words : {1, 2, 24}) {
    const double floats = tfgcnn::products(words, false), bytes = tfgcnn::products(words, true);
    std::printf("%zu words: %.0f%% of it in float32, %.0f%% in int8.\n", words, 100 * floats / peak,
                100 * bytes / peak);
  }
}
