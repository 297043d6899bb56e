// The kernels of kernels.h, in the vector types of GCC and Clang. KERNELS names this copy.
//
// It calls no inline function of another header but the intrinsics. The linker keeps one copy of
// such a function, and could give every caller the one that needs AVX-512.

#include "kernels.h"

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define UNROLLED _Pragma("GCC unroll 16")

namespace tfgcnn {
namespace {

// A product keeps the sums for so many rows of a panel in registers.
#if defined(__AVX512BW__) || defined(AVX512_SHAPES)  // Tests try its shapes on any processor.
constexpr const char* kName = "avx512";
constexpr size_t kLanes = 16, kFloatRows = 6, kByteRows = 4;
#elif defined(__AVX2__)
constexpr const char* kName = "avx2";
constexpr size_t kLanes = 8, kFloatRows = 3, kByteRows = 2;
#elif defined(__aarch64__)
constexpr const char* kName = "neon";
constexpr size_t kLanes = 4, kFloatRows = 5, kByteRows = 4;
#else
constexpr const char* kName = "baseline";
constexpr size_t kLanes = 4, kFloatRows = 2, kByteRows = 2;
#endif
constexpr size_t kPanel = kPanelVectors * kLanes, kPairs = kBlockVectors / 2;

template <typename T, size_t Lanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Lanes * sizeof(T))));
};
using Floats = VectorOf<float, kLanes>::Type;
using Integers = VectorOf<int32_t, kLanes>::Type;
using Bits = VectorOf<uint32_t, kLanes>::Type;

template <typename Vector = Floats>
Vector load(const void* source) {
  Vector vector;
  __builtin_memcpy(&vector, source, sizeof(vector));
  return vector;
}

template <typename Vector>
void store(void* target, Vector vector) {
  __builtin_memcpy(target, &vector, sizeof(vector));
}

Floats filled(float value) { return value - Floats{}; }
Floats larger(Floats a, Floats b) { return a > b ? a : b; }
Floats smaller(Floats a, Floats b) { return a < b ? a : b; }

// Sums of rows.

template <typename Value, size_t Lanes>
auto load_floats(const void* row, size_t column) {
  using Vector = typename VectorOf<float, Lanes>::Type;
  const char* source = static_cast<const char*>(row) + column * sizeof(Value);
  if constexpr (sizeof(Value) == sizeof(float)) {
    return load<Vector>(source);
  } else {
    typename VectorOf<int32_t, Lanes>::Type wide;
    UNROLLED for (size_t i = 0; i < Lanes; ++i) wide[i] = static_cast<int8_t>(source[i]);
    return __builtin_convertvector(wide, Vector);
  }
}

// Does the columns from `first` to `end` in `Count` vectors, of which the last may overlap.
template <typename Value, size_t Lanes, size_t Count>
void add_columns(const Term* terms, size_t count, size_t first, size_t end, float* sums) {
  if constexpr (Count > 1) {
    if (end - first <= (Count - 1) * Lanes) {
      return add_columns<Value, Lanes, Count - 1>(terms, count, first, end, sums);
    }
  }
  using Vector = typename VectorOf<float, Lanes>::Type;
  constexpr size_t kChains = Count < 3 ? 4 / Count : 1;  // One would wait for its own additions.
  const auto column = [&](size_t i) { return i + 1 < Count ? first + i * Lanes : end - Lanes; };
  Vector totals[kChains][Count] = {};
  const auto add = [&](const Term& term, Vector* chain) {
    UNROLLED for (size_t i = 0; i < Count; ++i) {
      chain[i] += term.weight * load_floats<Value, Lanes>(term.row, column(i));
    }
  };
  for (; count >= kChains; count -= kChains) {
    UNROLLED for (size_t chain = 0; chain < kChains; ++chain) add(*terms++, totals[chain]);
  }
  for (; count > 0; --count) add(*terms++, totals[0]);
  UNROLLED for (size_t i = 0; i < Count; ++i) {
    UNROLLED for (size_t chain = 1; chain < kChains; ++chain) totals[0][i] += totals[chain][i];
    totals[0][i] += load<Vector>(sums + column(i));
  }
  UNROLLED for (size_t i = 0; i < Count; ++i) store(sums + column(i), totals[0][i]);
}

template <typename Value, size_t Lanes = kLanes>
void add_rows(const Term* terms, size_t count, size_t width, float* sums) {
  if constexpr (Lanes > 1) {
    if (width < Lanes) return add_rows<Value, Lanes / 2>(terms, count, width, sums);
  }
  constexpr size_t kMost = Lanes == kLanes ? 10 : 2, kUsual = 8;
  size_t first = 0;
  if constexpr (Lanes == kLanes) {
    for (; width - first > kMost * Lanes; first += kUsual * Lanes) {
      add_columns<Value, Lanes, kUsual>(terms, count, first, first + kUsual * Lanes, sums);
    }
  }
  add_columns<Value, Lanes, kMost>(terms, count, first, width, sums);
}

// Matrix products.

template <size_t Rows>
void multiply_panel(const Matrix& matrix, size_t column, const float* const* vectors, size_t count,
                    float* const* products) {
  for (; count >= Rows; count -= Rows, vectors += Rows, products += Rows) {
    const float* weights = static_cast<const float*>(matrix.panels) + column * matrix.depth;
    Floats sums[Rows][kPanelVectors] = {};
    for (size_t k = 0; k < matrix.depth; ++k, weights += kPanel) {
      UNROLLED for (size_t i = 0; i < kPanelVectors; ++i) {
        const Floats weight = load(weights + i * kLanes);
        UNROLLED for (size_t row = 0; row < Rows; ++row) sums[row][i] += vectors[row][k] * weight;
      }
    }
    UNROLLED for (size_t row = 0; row < Rows; ++row) {
      UNROLLED for (size_t i = 0; i < kPanelVectors; ++i) {
        store(products[row] + column + i * kLanes, sums[row][i]);
      }
    }
  }
  if constexpr (Rows > 1) multiply_panel<Rows - 1>(matrix, column, vectors, count, products);
}

// In each lane, adds the four products of the bytes of `steps` and the signed ones of `weights`.
Integers with_dots(Integers sums, Integers steps, Integers weights) {
#ifdef __AVX512BW__
  const __m512i pairs = _mm512_maddubs_epi16(__m512i(steps), __m512i(weights));
  return sums + Integers(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#elif defined(__AVX2__) && !defined(AVX512_SHAPES)
  const __m256i pairs = _mm256_maddubs_epi16(__m256i(steps), __m256i(weights));
  return sums + Integers(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#elif defined(__aarch64__) && !defined(AVX512_SHAPES)
  const auto a = int8x16_t(steps), b = int8x16_t(weights);
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
  return Integers(vpadalq_s16(int32x4_t(sums), pairs));
#else
  UNROLLED for (int shift = 0; shift < 32; shift += 8) {
    sums += (steps >> shift & 0xFF) * (Integers(Bits(weights) << (24 - shift)) >> 24);
  }
  return sums;
#endif
}

Bits packed(Floats values, Floats gates) {
  constexpr uint32_t kHalf = 0x8000, kUpper = 0xFFFF0000;
  const Bits lower = (Bits(values) + kHalf) >> 16;
  // The gate is read with the value's bits under it, so it is rounded with those in place.
  return ((Bits(gates) + kHalf - lower) & kUpper) | lower;
}

template <size_t Rows>
void multiply_panel(const Matrix& matrix, size_t column, const ByteVector* vectors, size_t count,
                    float* const* products) {
  for (; count >= Rows; count -= Rows, vectors += Rows, products += Rows) {
    const auto* weights = static_cast<const int8_t*>(matrix.panels) + column * matrix.depth;
    Integers sums[Rows][kPanelVectors] = {};
    for (size_t k = 0; k < matrix.depth; k += kBytesInALane, weights += kBytesInALane * kPanel) {
      UNROLLED for (size_t row = 0; row < Rows; ++row) {
        const Integers steps = load<int32_t>(vectors[row].steps + k) + Integers{};
        UNROLLED for (size_t i = 0; i < kPanelVectors; ++i) {
          sums[row][i] =
              with_dots(sums[row][i], steps, load<Integers>(weights + i * sizeof(steps)));
        }
      }
    }
    UNROLLED for (size_t row = 0; row < Rows; ++row) {
      const auto product = [&](size_t i) {
        const size_t at = column + i * kLanes;
        const Floats stepped = vectors[row].step * __builtin_convertvector(sums[row][i], Floats);
        return (stepped + vectors[row].least * load(matrix.sums + at)) * load(matrix.scales + at);
      };
      UNROLLED for (size_t i = 0; i < kPanelVectors; i += 2) {
        store(products[row] + (column + i * kLanes) / 2, packed(product(i), product(i + 1)));
      }
    }
  }
  if constexpr (Rows > 1) multiply_panel<Rows - 1>(matrix, column, vectors, count, products);
}

template <size_t Rows, typename Vector>
void multiply(const Matrix& matrix, const Vector* vectors, size_t count, float* const* products) {
  for (size_t column = 0; column < matrix.columns; column += kPanel) {
    multiply_panel<Rows>(matrix, column, vectors, count, products);
  }
}

// Exponentials.

// Replaces each x, from -126 to 126, by 2^x. Each step is done for all, as their waits overlap.
template <size_t Count>
void raise_two(Floats (&x)[Count]) {
  constexpr float kRounder = 12582912;  // Adding 1.5 * 2^23 leaves a whole number in the low bits.
  // The polynomial that is nearest to 2^x from -1/2 to 1/2, within a share of 8e-8.
  constexpr float kTerms[] = {1.32765e-3F, 9.67554e-3F, 5.550713e-2F,
                              0.2402212F,  0.69314697F, 1.00000007F};
  Floats whole[Count], power[Count];
  UNROLLED for (size_t i = 0; i < Count; ++i) whole[i] = x[i] + kRounder;
  UNROLLED for (size_t i = 0; i < Count; ++i) x[i] -= whole[i] - kRounder;
  UNROLLED for (size_t i = 0; i < Count; ++i) power[i] = filled(kTerms[0]);
  UNROLLED for (size_t term = 1; term < 6; ++term) {
    UNROLLED for (size_t i = 0; i < Count; ++i) power[i] = power[i] * x[i] + kTerms[term];
  }
  UNROLLED for (size_t i = 0; i < Count; ++i) x[i] =
      Floats(Bits(power[i]) + (Bits(whole[i]) << 23));
}

Floats exponential(Floats x) {
  const Floats limit = filled(120);  // So that no probability is denormal, which is slow.
  x *= kLog2E;
  Floats power[] = {larger(smaller(x, limit), -limit)};
  raise_two(power);
  return x < -limit ? Floats{} : power[0];
}

template <typename Function>
void transform(float* values, size_t size, Function function) {
  for (; size >= kLanes; size -= kLanes, values += kLanes) store(values, function(load(values)));
  Floats rest = filled(-__builtin_inff());
  UNROLLED for (size_t i = 0; i + 1 < kLanes; ++i) {
    if (i < size) rest[i] = values[i];
  }
  rest = function(rest);
  UNROLLED for (size_t i = 0; i + 1 < kLanes; ++i) {
    if (i < size) values[i] = rest[i];
  }
}

void softmax(float* logits, size_t size) {
  float top = logits[0], total = 0;
  for (size_t i = 1; i < size; ++i) top = logits[i] > top ? logits[i] : top;
  Floats totals{};
  transform(logits, size, [&](Floats x) {
    x = exponential(x - top);
    totals += x;
    return x;
  });
  UNROLLED for (size_t i = 0; i < kLanes; ++i) total += totals[i];
  for (size_t i = 0; i < size; ++i) logits[i] /= total;
}

void sigmoid(float* logits, size_t size) {
  transform(logits, size, [](Floats x) { return 1 / (1 + exponential(-x)); });
}

// Convolutions.

// Calls `use(window, column, values, gates)` with each block of sums.
template <bool Packed, typename Use>
void for_each_block(const Windows windows, Use use) {
  constexpr size_t kColumnsInAFloat = Packed ? 2 : 1, kFloatsInALine = 16;
  constexpr size_t kBlock = kBlockVectors * kLanes;
  for (size_t window = 0; window < windows.count; ++window) {
    for (size_t column = 0; column < windows.columns; column += kBlock) {
      Floats values[kPairs], gates[kPairs];
      UNROLLED for (size_t i = 0; i < kPairs; ++i) {
        values[i] = load(windows.bias + column + 2 * i * kLanes);
        gates[i] = load(windows.bias + column + (2 * i + 1) * kLanes);
      }
      const float* const* rows = windows.rows + window * windows.parts;
      for (size_t tap = 0; tap < windows.width; ++tap) {
        const size_t at =
            (windows.first_column + tap * windows.columns + column) / kColumnsInAFloat;
        for (size_t part = 0; part < windows.parts; ++part, ++rows) {
          UNROLLED for (size_t i = 0; i < kBlock / kColumnsInAFloat; i += kFloatsInALine) {
            __builtin_prefetch(rows[windows.parts] + at + i);  // For the next window.
          }
          UNROLLED for (size_t i = 0; i < kPairs; ++i) {
            const float* pair = rows[0] + at + 2 * i * kLanes / kColumnsInAFloat;
            values[i] += Packed ? Floats(load<Bits>(pair) << 16) : load(pair);
            gates[i] += load(Packed ? pair : pair + kLanes);
          }
        }
      }
      use(window, column, values, gates);
    }
  }
}

template <typename Use>
[[gnu::flatten]] void for_each_block(const Windows& windows, Use use) {
  if (windows.is_packed) return for_each_block<true>(windows, use);
  for_each_block<false>(windows, use);
}

void gate(Floats (&values)[kPairs], Floats (&gates)[kPairs]) {
  const Floats limit = filled(60);
  UNROLLED for (size_t i = 0; i < kPairs; ++i) gates[i] = larger(smaller(gates[i], limit), -limit);
  raise_two(gates);
  UNROLLED for (size_t i = 0; i < kPairs; ++i) values[i] /= 1 + gates[i];
}

void pool(const Windows& windows, float* best) {
  const auto raise = [best](size_t at, Floats x) { store(best + at, larger(x, load(best + at))); };
  if (windows.is_gated) {
    return for_each_block(windows, [&](size_t, size_t column, auto& values, auto& gates) {
      gate(values, gates);
      UNROLLED for (size_t i = 0; i < kPairs; ++i) raise(column / 2 + i * kLanes, values[i]);
    });
  }
  for_each_block(windows, [&](size_t, size_t column, auto& evens, auto& odds) {
    UNROLLED for (size_t i = 0; i < kPairs; ++i) {
      raise(column + 2 * i * kLanes, evens[i]);
      raise(column + (2 * i + 1) * kLanes, odds[i]);
    }
  });
}

void add_responses(const Windows& windows, float* features) {
  for_each_block(windows, [&](size_t window, size_t column, auto& values, auto& gates) {
    gate(values, gates);
    float* sums = features + (window * windows.columns + column) / 2;
    UNROLLED for (size_t i = 0; i < kPairs; ++i) {
      store(sums + i * kLanes, load(sums + i * kLanes) + values[i]);
    }
  });
}

}  // namespace

const Kernels KERNELS = {kName,
                         kLanes,
                         add_rows<float>,
                         add_rows<int8_t>,
                         multiply<kFloatRows, const float*>,
                         multiply<kByteRows, ByteVector>,
                         pool,
                         add_responses,
                         softmax,
                         sigmoid};

}  // namespace tfgcnn
