#include "collectives/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <utility>

namespace ddpdoctor {
namespace {

template <ReduceOp Op, class T>
[[gnu::always_inline]] inline T combined(T a, T b) {
  if constexpr (is_small_float<T>) {
    return T::from(combined<Op>(a.widened(), b.widened()));
  } else if constexpr (Op == ReduceOp::min) {
    return b < a ? b : a;
  } else if constexpr (Op == ReduceOp::max) {
    return b > a ? b : a;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(combined<Op>(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
  } else {
    return static_cast<T>(Op == ReduceOp::prod ? a * b : a + b);
  }
}

// Each loop is written once, and compiled again wherever it is inlined into a function for another instruction set.
// Without `omp simd`, the compiler would test for overlap, and take its slow path whenever `out` is `a`.
template <class T, ReduceOp Op>
struct Reduce {
  [[gnu::always_inline]] static void loop(void* out, const void* a, const void* b, std::size_t count) {
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) {
      if constexpr (is_small_float<T>) {
        static_cast<T*>(out)[i].bits =
            combined<Op>(T{static_cast<const T*>(a)[i].bits}, T{static_cast<const T*>(b)[i].bits}).bits;
      } else {
        static_cast<T*>(out)[i] = combined<Op>(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
      }
    }
  }
};

// Two at a time, each in its own half of a word, which spares moving them between lanes.
template <ReduceOp Op>
struct Reduce<BFloat16, Op> {
  [[gnu::always_inline]] static std::uint32_t upper(std::uint32_t a, std::uint32_t b) {
    const auto result = combined<Op>(std::bit_cast<float>(a), std::bit_cast<float>(b));
    const auto bits = std::bit_cast<std::uint32_t>(result);
    // A NaN here has an empty lower half, as its operands do, so rounding leaves it one.
    return Op == ReduceOp::min || Op == ReduceOp::max ? bits : BFloat16::rounded(bits);
  }

  [[gnu::always_inline]] static void loop(void* out, const void* a, const void* b, std::size_t count) {
    using Pair [[gnu::aligned(2), gnu::may_alias]] = std::uint32_t;
    constexpr std::uint32_t high = 0xffff0000;
#pragma omp simd
    for (std::size_t i = 0; i < count / 2; ++i) {
      const std::uint32_t x = static_cast<const Pair*>(a)[i];
      const std::uint32_t y = static_cast<const Pair*>(b)[i];
      static_cast<Pair*>(out)[i] = (upper(x & high, y & high) & high) | (upper(x << 16U, y << 16U) >> 16U);
    }
    if (count % 2 == 0) return;
    static_cast<BFloat16*>(out)[count - 1] =
        combined<Op>(static_cast<const BFloat16*>(a)[count - 1], static_cast<const BFloat16*>(b)[count - 1]);
  }
};

template <class T>
struct Widen {
  [[gnu::always_inline]] static void loop(float* out, const void* in, std::size_t count) {
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) out[i] = static_cast<const T*>(in)[i].widened();
  }
};

template <class T>
struct Narrow {
  [[gnu::always_inline]] static void loop(void* out, const float* in, std::size_t count) {
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) static_cast<T*>(out)[i].bits = T::from(in[i]).bits;
  }
};

// Vector units have no integer division, so small integers are multiplied by a reciprocal that is close enough.
template <class T>
struct Divide {
  [[gnu::always_inline]] static void loop(T* values, std::size_t count, int divisor) {
    if constexpr (std::is_integral_v<T> && sizeof(T) > 1) {
      if (!fit_in_31_bits(values, count)) {
        for (std::size_t i = 0; i < count; ++i) values[i] /= static_cast<T>(divisor);
        return;
      }
      // The half keeps an exact multiple from falling just short of its quotient.
      const double reciprocal = 1.0 / divisor;
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i) {
        values[i] =
            static_cast<T>(static_cast<std::int32_t>((static_cast<std::int32_t>(values[i]) + 0.5) * reciprocal));
      }
    } else if constexpr (sizeof(T) == 1) {
      // For a byte, 16 bits of the reciprocal are enough.
      const auto reciprocal = static_cast<std::uint16_t>((0x10000 / divisor) + 1);
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i) {
        const auto sign = static_cast<std::uint8_t>(std::cmp_less(values[i], 0) ? 0xff : 0);
        const auto magnitude = static_cast<std::uint8_t>((static_cast<std::uint8_t>(values[i]) ^ sign) - sign);
        const auto quotient = static_cast<std::uint8_t>((std::uint32_t{magnitude} * reciprocal) >> 16U);
        values[i] = static_cast<T>(static_cast<std::uint8_t>((quotient ^ sign) - sign));
      }
    } else {
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i) values[i] /= static_cast<T>(divisor);
    }
  }

  [[gnu::always_inline]] static bool fit_in_31_bits(const T* values, std::size_t count) {
    std::make_unsigned_t<T> all_bits = 0;
#pragma omp simd reduction(| : all_bits)
    for (std::size_t i = 0; i < count; ++i) all_bits |= static_cast<std::make_unsigned_t<T>>(values[i]);
    return all_bits >> 31U == 0;
  }
};

#ifdef __x86_64__

template <class Kernel, class... Arguments>
[[gnu::target("avx2,f16c")]] void with_avx2(Kernel /*which*/, Arguments... arguments) {
  Kernel::loop(arguments...);
}

// GCC 12 doesn't find the instructions for halves by itself.
constexpr std::size_t lanes = 8;

[[gnu::target("avx2,f16c")]] __m256 load_lanes(const Half* in) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in)));
}

[[gnu::target("avx2,f16c")]] void store_lanes(Half* out, __m256 values) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

[[gnu::target("avx2,f16c")]] void with_avx2(Widen<Half> /*which*/, float* out, const void* in, std::size_t count) {
  const auto* halves = static_cast<const Half*>(in);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) _mm256_storeu_ps(out + i, load_lanes(halves + i));
  Widen<Half>::loop(out + i, halves + i, count - i);
}

[[gnu::target("avx2,f16c")]] void with_avx2(Narrow<Half> /*which*/, void* out, const float* in, std::size_t count) {
  auto* halves = static_cast<Half*>(out);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) store_lanes(halves + i, _mm256_loadu_ps(in + i));
  Narrow<Half>::loop(halves + i, in + i, count - i);
}

template <ReduceOp Op>
[[gnu::target("avx2,f16c")]] void with_avx2(Reduce<Half, Op> /*which*/, void* out, const void* a, const void* b,
                                            std::size_t count) {
  auto* results = static_cast<Half*>(out);
  const auto* left = static_cast<const Half*>(a);
  const auto* right = static_cast<const Half*>(b);
  std::size_t i = 0;
#pragma GCC unroll 4
  for (; i + lanes <= count; i += lanes) {
    const auto x = load_lanes(left + i);
    const auto y = load_lanes(right + i);
    if constexpr (Op == ReduceOp::min) store_lanes(results + i, y < x ? y : x);
    if constexpr (Op == ReduceOp::max) store_lanes(results + i, y > x ? y : x);
    if constexpr (Op == ReduceOp::sum) store_lanes(results + i, x + y);
    if constexpr (Op == ReduceOp::prod) store_lanes(results + i, x * y);
  }
  Reduce<Half, Op>::loop(results + i, left + i, right + i, count - i);
}

#endif

template <class Kernel, class... Arguments>
void run([[maybe_unused]] InstructionSet set, Arguments... arguments) {
#ifdef __x86_64__
  if (set == InstructionSet::avx2) return with_avx2(Kernel{}, arguments...);
#endif
  Kernel::loop(arguments...);
}

template <class T, ReduceOp Op>
Reduction reduction_of(InstructionSet set) {
  if (set == InstructionSet::avx2) {
    return [](void* out, const void* a, const void* b, std::size_t count) {
      run<Reduce<T, Op>>(InstructionSet::avx2, out, a, b, count);
    };
  }
  return [](void* out, const void* a, const void* b, std::size_t count) { Reduce<T, Op>::loop(out, a, b, count); };
}

}  // namespace

InstructionSet best_instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c")) return InstructionSet::avx2;
#endif
  return InstructionSet::baseline;
}

Reduction reduction_for(DataType type, ReduceOp op, InstructionSet set) {
  return with_element_type(type, [&]<class T>(T /*example*/) {
    if (op == ReduceOp::prod) return reduction_of<T, ReduceOp::prod>(set);
    if (op == ReduceOp::min) return reduction_of<T, ReduceOp::min>(set);
    return op == ReduceOp::max ? reduction_of<T, ReduceOp::max>(set) : reduction_of<T, ReduceOp::sum>(set);
  });
}

void divide(DataType type, void* values, std::size_t count, int divisor, InstructionSet set) {
  constexpr std::size_t block = 256;  // stays in the nearest cache between passes
  if (divisor == 1) return;
  with_element_type(type, [&]<class T>(T /*example*/) {
    for (std::size_t start = 0; start < count; start += block) {
      T* part = static_cast<T*>(values) + start;
      const auto length = std::min(block, count - start);
      if constexpr (is_small_float<T>) {
        std::array<float, block> wide;
        widen(type, wide.data(), part, length, set);
        run<Divide<float>>(set, wide.data(), length, divisor);
        narrow(type, part, wide.data(), length, set);
      } else {
        run<Divide<T>>(set, part, length, divisor);
      }
    }
  });
}

void widen(DataType type, float* out, const void* in, std::size_t count, InstructionSet set) {
  type == DataType::half ? run<Widen<Half>>(set, out, in, count) : run<Widen<BFloat16>>(set, out, in, count);
}

void narrow(DataType type, void* out, const float* in, std::size_t count, InstructionSet set) {
  type == DataType::half ? run<Narrow<Half>>(set, out, in, count) : run<Narrow<BFloat16>>(set, out, in, count);
}

}  // namespace ddpdoctor
