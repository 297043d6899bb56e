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
#define EACH(count) UNROLLED for (size_t i = 0; i < (count); ++i)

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
  const auto* source = static_cast<const int8_t*>(row) + column * sizeof(Value);
  if constexpr (sizeof(Value) == sizeof(float)) {
    return load<Vector>(source);
  } else {
    typename VectorOf<int32_t, Lanes>::Type wide;
    EACH(Lanes) wide[i] = int32_t{source[i]};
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
    EACH(Count) {
      chain[i] += term.weight * load_floats<Value, Lanes>(term.row, column(i));
    }
  };
  for (; count >= kChains; count -= kChains) {
    UNROLLED for (size_t chain = 0; chain < kChains; ++chain) add(*terms++, totals[chain]);
  }
  for (; count > 0; --count) add(*terms++, totals[0]);
  EACH(Count) {
    UNROLLED for (size_t chain = 1; chain < kChains; ++chain) totals[0][i] += totals[chain][i];
    totals[0][i] += load<Vector>(sums + column(i));
  }
  EACH(Count) store(sums + column(i), totals[0][i]);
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
      EACH(kPanelVectors) {
        const Floats weight = load(weights + i * kLanes);
        UNROLLED for (size_t row = 0; row < Rows; ++row) sums[row][i] += vectors[row][k] * weight;
      }
    }
    UNROLLED for (size_t row = 0; row < Rows; ++row) {
      EACH(kPanelVectors) {
        store(products[row] + column + i * kLanes, sums[row][i]);
      }
    }
  }
  if constexpr (Rows > 1) multiply_panel<Rows - 1>(matrix, column, vectors, count, products);
}

// In each lane, adds the products of the four bytes of each of two `steps` and two `weights`.
Integers with_dots(Integers sums, const Integers (&steps)[2], const Integers (&weights)[2]) {
#ifdef __AVX512BW__
  const auto pairs = [&](int i) {
    return _mm512_maddubs_epi16(__m512i(steps[i]), __m512i(weights[i]));
  };
  const __m512i fours = _mm512_add_epi16(pairs(0), pairs(1));
  return sums + Integers(_mm512_madd_epi16(fours, _mm512_set1_epi16(1)));
#elif defined(__AVX2__) && !defined(AVX512_SHAPES)
  const auto pairs = [&](int i) {
    return _mm256_maddubs_epi16(__m256i(steps[i]), __m256i(weights[i]));
  };
  const __m256i fours = _mm256_add_epi16(pairs(0), pairs(1));
  return sums + Integers(_mm256_madd_epi16(fours, _mm256_set1_epi16(1)));
#elif defined(__aarch64__) && !defined(AVX512_SHAPES)
  const auto a = int8x16_t(steps[0]), b = int8x16_t(weights[0]);
  const auto c = int8x16_t(steps[1]), d = int8x16_t(weights[1]);
  const int16x8_t low =
      vmlal_s8(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vget_low_s8(c), vget_low_s8(d));
  const int16x8_t fours = vpaddq_s16(low, vmlal_high_s8(vmull_high_s8(a, b), c, d));
  return Integers(vpadalq_s16(int32x4_t(sums), fours));
#else
  using Halves = VectorOf<int16_t, 2 * kLanes>::Type;
  using HalfBits = VectorOf<uint16_t, 2 * kLanes>::Type;
  Halves fours{};
  UNROLLED for (int i = 0; i < 2; ++i) {
    const auto step = Halves(steps[i]), weight = Halves(weights[i]);
    fours += (step >> 8) * (weight >> 8) + (step & 0xFF) * (Halves(HalfBits(weight) << 8) >> 8);
  }
  return sums + (Integers(fours) >> 16) + (Integers(Bits(fours) << 16) >> 16);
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
    for (size_t k = 0; k < matrix.depth; k += kByteDepth, weights += kByteDepth * kPanel) {
      UNROLLED for (size_t row = 0; row < Rows; ++row) {
        const uint8_t* own = vectors[row].steps + k;
        const Integers steps[] = {load<int32_t>(own) + Integers{},
                                  load<int32_t>(own + kBytesInALane) + Integers{}};
        EACH(kPanelVectors) {
          const int8_t* first = weights + i * sizeof(Integers);
          const Integers both[] = {load<Integers>(first),
                                   load<Integers>(first + kBytesInALane * kPanel)};
          sums[row][i] = with_dots(sums[row][i], steps, both);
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

struct Fraction {
  Floats over, under;
};

// 2^x for x from -120 to 120, within a share of 5e-7. A fraction takes fewer steps than a
// polynomial, and a sigmoid must divide anyway. Each step is done for all, so their waits overlap.
template <size_t Count>
void powers_of_two(const Floats (&x)[Count], Fraction (&powers)[Count]) {
  constexpr float kRounder = 12582912;  // Adding 1.5 * 2^23 leaves a whole number in the low bits.
  constexpr float kEven = 25.039107F, kOdd = 8.677839F;  // The best from -1/2 to 1/2.
  Floats whole[Count], rest[Count], even[Count];
  EACH(Count) whole[i] = x[i] + kRounder;
  EACH(Count) rest[i] = x[i] - (whole[i] - kRounder);
  EACH(Count) even[i] = rest[i] * rest[i] + kEven;
  EACH(Count) powers[i] = {even[i] + kOdd * rest[i], even[i] - kOdd * rest[i]};
  EACH(Count) powers[i].over = Floats(Bits(powers[i].over) + (Bits(whole[i]) << 23));
}

Floats exponential(Floats x) {
  const Floats limit = filled(120);  // So that no probability is denormal, which is slow.
  x *= kLog2E;
  Fraction powers[1];
  powers_of_two({larger(smaller(x, limit), -limit)}, powers);
  return x < -limit ? Floats{} : powers[0].over / powers[0].under;
}

template <typename Function>
void transform(float* values, size_t size, Function function) {
  for (; size >= kLanes; size -= kLanes, values += kLanes) store(values, function(load(values)));
  Floats rest = filled(-1e30F);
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
  for (size_t i = 1; i < size; ++i) top = __builtin_fmaxf(top, logits[i]);
  Floats totals{};
  transform(logits, size, [&](Floats x) {
    x = exponential(x - top);
    totals += x;
    return x;
  });
  EACH(kLanes) total += totals[i];
  for (size_t i = 0; i < size; ++i) logits[i] /= total;
}

void sigmoid(float* logits, size_t size) {
  transform(logits, size, [](Floats x) { return 1 / (1 + exponential(-x)); });
}

// Convolutions.

// Replaces a block's values by their products with the gates' sigmoids.
void gate(Floats (&block)[kBlockVectors]) {
  const Floats limit = filled(60);
  Floats exponents[kPairs];
  Fraction powers[kPairs];
  EACH(kPairs) exponents[i] = larger(smaller(block[2 * i + 1], limit), -limit);
  powers_of_two(exponents, powers);
  EACH(kPairs) block[2 * i] *= powers[i].under;
  EACH(kPairs) block[2 * i] /= powers[i].under + powers[i].over;
}

// Calls `use(window, filter, responses)` for each vector of responses. A `Width` of 0 is for any.
template <bool Packed, size_t Width, typename Use>
[[gnu::flatten]] void respond(const Windows windows, Use use) {
  constexpr size_t kColumnsInAFloat = Packed ? 2 : 1, kFloatsInALine = 16;
  constexpr size_t kBlock = kBlockVectors * kLanes;
  const size_t width = Width > 0 ? Width : windows.width, parts = Width > 0 ? 1 : windows.parts;
  const size_t tap_size = windows.columns / kColumnsInAFloat;
  for (size_t window = 0; window < windows.count; ++window) {
    const float* const* rows = windows.rows + window * parts;
    for (size_t column = 0; column < windows.columns; column += kBlock) {
      Floats block[kBlockVectors];
      EACH(kBlockVectors) block[i] = load(windows.bias + column + i * kLanes);
      size_t at = (windows.first_column + column) / kColumnsInAFloat;
      for (size_t tap = 0; tap < width; ++tap, at += tap_size) {
        for (size_t row = tap * parts; row < (tap + 1) * parts; ++row) {
          EACH(kBlock / kColumnsInAFloat / kFloatsInALine) {  // For the next window.
            __builtin_prefetch(rows[row + parts] + at + i * kFloatsInALine);
          }
          EACH(kPairs) {
            const float* pair = rows[row] + at + 2 * i * kLanes / kColumnsInAFloat;
            block[2 * i] += Packed ? Floats(load<Bits>(pair) << 16) : load(pair);
            block[2 * i + 1] += load(Packed ? pair : pair + kLanes);
          }
        }
      }
      if (windows.is_gated) {
        gate(block);
        EACH(kPairs) use(window, column / 2 + i * kLanes, block[2 * i]);
      } else {
        EACH(kBlockVectors) use(window, column + i * kLanes, block[i]);
      }
    }
  }
}

void pool(const Windows& windows, float* best) {
  constexpr size_t kUsualWidth = 3;
  const auto raise = [best](size_t, size_t filter, Floats responses) {
    store(best + filter, larger(responses, load(best + filter)));
  };
  const bool is_usual = windows.width == kUsualWidth && windows.parts == 1;
  if (is_usual && windows.is_packed) return respond<true, kUsualWidth>(windows, raise);
  if (is_usual) return respond<false, kUsualWidth>(windows, raise);
  if (windows.is_packed) return respond<true, 0>(windows, raise);
  respond<false, 0>(windows, raise);
}

void add_responses(const Windows& windows, float* features) {
  const size_t filters = windows.columns / 2;
  const auto add = [=](size_t window, size_t filter, Floats responses) {
    float* sums = features + window * filters + filter;
    store(sums, load(sums) + responses);
  };
  if (windows.is_packed) return respond<true, 0>(windows, add);
  respond<false, 0>(windows, add);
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
