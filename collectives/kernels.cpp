#include "collectives/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>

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

// No processor divides integers in vectors. A double holds any quotient of 32-bit integers closely enough to truncate.
template <class T>
struct Divide {
  [[gnu::always_inline]] static void loop(T* values, std::size_t count, int divisor) {
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
      if (!fit_in_31_bits(values, count)) {
        for (std::size_t i = 0; i < count; ++i) values[i] /= static_cast<T>(divisor);
        return;
      }
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i) {
        values[i] = static_cast<T>(
            static_cast<std::int32_t>(static_cast<std::int32_t>(values[i]) / static_cast<double>(divisor)));
      }
    } else {
      using Real = std::conditional_t<sizeof(T) == 1 || std::is_same_v<T, float>, float, double>;
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i)
        values[i] = static_cast<T>(static_cast<Real>(values[i]) / static_cast<Real>(divisor));
    }
  }

  [[gnu::always_inline]] static bool fit_in_31_bits(const T* values, std::size_t count) {
    std::uint64_t all_bits = 0;
#pragma omp simd reduction(| : all_bits)
    for (std::size_t i = 0; i < count; ++i) all_bits |= static_cast<std::uint64_t>(values[i]);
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

[[gnu::target("avx2,f16c")]] void widen_lanes(float* out, const Half* in) {
  _mm256_storeu_ps(out, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in))));
}

[[gnu::target("avx2,f16c")]] void narrow_lanes(Half* out, const float* in) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_cvtps_ph(_mm256_loadu_ps(in), _MM_FROUND_TO_NEAREST_INT));
}

[[gnu::target("avx2,f16c")]] void with_avx2(Widen<Half> /*which*/, float* out, const void* in, std::size_t count) {
  const auto* halves = static_cast<const Half*>(in);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) widen_lanes(out + i, halves + i);
  Widen<Half>::loop(out + i, halves + i, count - i);
}

[[gnu::target("avx2,f16c")]] void with_avx2(Narrow<Half> /*which*/, void* out, const float* in, std::size_t count) {
  auto* halves = static_cast<Half*>(out);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) narrow_lanes(halves + i, in + i);
  Narrow<Half>::loop(halves + i, in + i, count - i);
}

template <ReduceOp Op>
[[gnu::target("avx2,f16c")]] void with_avx2(Reduce<Half, Op> /*which*/, void* out, const void* a, const void* b,
                                            std::size_t count) {
  auto* results = static_cast<Half*>(out);
  const auto* left = static_cast<const Half*>(a);
  const auto* right = static_cast<const Half*>(b);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    std::array<float, lanes> x{};
    std::array<float, lanes> y{};
    widen_lanes(x.data(), left + i);
    widen_lanes(y.data(), right + i);
    Reduce<float, Op>::loop(x.data(), x.data(), y.data(), lanes);
    narrow_lanes(results + i, x.data());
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
  with_element_type(type, [&]<class T>(T /*example*/) {
    std::array<float, block> wide{};
    for (std::size_t start = 0; start < count; start += block) {
      T* part = static_cast<T*>(values) + start;
      const auto length = std::min(block, count - start);
      if constexpr (is_small_float<T>) {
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
