#include "collectives/kernels.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include <gtest/gtest.h>

#include "collectives/pattern.h"
#include "tests/unit/chance.h"

namespace ddpdoctor {
namespace {

std::vector<InstructionSet> instruction_sets() { return {InstructionSet::baseline, best_instruction_set()}; }

template <class T>
std::vector<T> reduced(DataType type, ReduceOp op, InstructionSet set, std::vector<T> a, const std::vector<T>& b) {
  reduction_for(type, op, set)(a.data(), a.data(), b.data(), a.size());
  return a;
}

TEST(Elements, HalvesRoundToNearestEven) {
  for (const auto& [value, bits] : {std::pair{1.0F, 0x3c00},
                                    {-2.0F, 0xc000},
                                    {2049.0F, 0x6800},
                                    {2051.0F, 0x6802},
                                    {65504.0F, 0x7bff},
                                    {65520.0F, 0x7c00},
                                    {0x1p-24F, 1},
                                    {0x1p-25F, 0},
                                    {0x3p-25F, 2}}) {
    EXPECT_EQ(Half::from(value).bits, bits) << value;
  }
  EXPECT_EQ(BFloat16::from(257.0F).widened(), 256.0F);
  EXPECT_EQ(BFloat16::from(259.0F).widened(), 260.0F);
  EXPECT_TRUE(std::isnan(BFloat16::from(std::bit_cast<float>(0x7fffffffU)).widened()));
}

TEST(Kernels, EverySmallFloatSurvivesTheRoundTrip) {
  std::vector<std::uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  for (const auto type : {DataType::half, DataType::bfloat16}) {
    for (const auto set : instruction_sets()) {
      std::vector<float> wide(all.size());
      std::vector<std::uint16_t> back(all.size());
      widen(type, wide.data(), all.data(), all.size(), set);
      narrow(type, back.data(), wide.data(), all.size(), set);
      for (const auto bits : all) {
        const auto expected = type == DataType::half ? Half{bits}.widened() : BFloat16{bits}.widened();
        ASSERT_TRUE(std::isnan(expected) ? std::isnan(wide[bits]) : wide[bits] == expected && back[bits] == bits)
            << bits;
      }
    }
  }
}

template <class T>
void expect_rounding_like_floats(DataType type) {
  Chance chance;
  std::vector<T> a(5001);
  std::vector<T> b(a.size());
  for (auto* values : {&a, &b}) {
    for (auto& value : *values) value.bits = static_cast<std::uint16_t>(chance.below(1 << 16));
  }
  for (const auto set : instruction_sets()) {
    const auto sums = reduced(type, ReduceOp::sum, set, a, b);
    const auto products = reduced(type, ReduceOp::prod, set, a, b);
    const auto same = [](T found, float exact) {
      return std::isnan(exact) ? std::isnan(found.widened()) : found.bits == T::from(exact).bits;
    };
    for (std::size_t i = 0; i < a.size(); ++i) {
      ASSERT_TRUE(same(sums[i], a[i].widened() + b[i].widened()) && same(products[i], a[i].widened() * b[i].widened()))
          << i;
    }
  }
}

TEST(KernelsProperty, SmallFloatsRoundAlikeOnEveryInstructionSet) {
  expect_rounding_like_floats<Half>(DataType::half);
  expect_rounding_like_floats<BFloat16>(DataType::bfloat16);
}

template <class T>
void expect_integer_division(DataType type) {
  Chance chance;
  for (int divisor = 1; divisor <= 1024; ++divisor) {
    std::vector<T> values(600);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto multiple = chance.below(1U << 21U) * static_cast<std::size_t>(divisor);
      values[i] = static_cast<T>(sizeof(T) == 1 ? i
                                 : i < 256      ? multiple + (i % 2 * static_cast<std::size_t>(divisor - 1))
                                                : chance.below(SIZE_MAX));
    }
    for (const auto set : instruction_sets()) {
      auto quotients = values;
      divide(type, quotients.data(), quotients.size(), divisor, set);
      using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
      for (std::size_t i = 0; i < values.size(); ++i)
        ASSERT_EQ(quotients[i], static_cast<T>(Wide{values[i]} / static_cast<Wide>(divisor)));
    }
  }
}

TEST(KernelsProperty, IntegersDivideAsTheLanguageDoes) {
  for (const auto type : all_values<DataType>()) {
    with_element_type(type, [&]<class T>(T /*example*/) {
      if constexpr (std::is_integral_v<T>) expect_integer_division<T>(type);
    });
  }
}

constexpr std::size_t elements = Pattern::period + 14;

// Reduces the ranks' values in a random order, all but those of `absent`, and counts the wrong results.
std::uint64_t wrong_after_reducing(const Operation& operation, int ranks, InstructionSet set, Chance& chance,
                                   int absent = -1) {
  std::vector<int> order(static_cast<std::size_t>(ranks));
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[chance.below(i + 1)]);
  std::erase(order, absent);
  HostBuffer total(elements * 8);
  HostBuffer next(elements * 8);
  for (const int rank : order) {
    Pattern::of_rank(operation, rank, ranks, 7).fill(rank == order.front() ? total : next, {0, elements});
    if (rank != order.front())
      reduction_for(operation.type, operation.op, set)(total.bytes().data(), total.bytes().data(), next.bytes().data(),
                                                       elements);
  }
  if (operation.op == ReduceOp::avg) divide(operation.type, total.bytes().data(), elements, ranks, set);
  return Pattern::reduced(operation, ranks, 7).check(total, {0, elements}).count;
}

TEST(PatternProperty, ResultsAreExactInAnyOrderAndNoRankIsSpare) {
  Chance chance;
  for (const auto type : all_values<DataType>()) {
    for (const auto op : all_values<ReduceOp>()) {
      const Operation operation{Collective::allreduce, type, op};
      for (const int ranks : {2, 3, 7, 64, 1024}) {
        SCOPED_TRACE(testing::Message() << type_name(type) << " " << name_of(op) << " " << ranks);
        for (const auto set : instruction_sets()) EXPECT_EQ(wrong_after_reducing(operation, ranks, set, chance), 0);
        // An average of bytes over that many ranks has no room to show one of them.
        if (op == ReduceOp::avg && element_size(type) == 1 && ranks >= 64) continue;
        EXPECT_GT(wrong_after_reducing(operation, ranks, best_instruction_set(), chance, chance.between(0, ranks - 1)),
                  0);
      }
    }
  }
}

TEST(Pattern, NamesTheFirstWrongElementAndCountsAll) {
  constexpr std::size_t length = 100000;
  const auto pattern = Pattern::of_rank({Collective::broadcast}, 1, 2, 1);
  HostBuffer buffer(length * sizeof(float));
  pattern.fill(buffer, {0, length, 5});
  EXPECT_EQ(pattern.check(buffer, {0, length, 5}).count, 0);
  EXPECT_GT(pattern.check(buffer, {0, length, 6}).count, length / 2);
  EXPECT_GT(Pattern::of_rank({Collective::broadcast}, 0, 2, 1).check(buffer, {0, length, 5}).count, length / 2);
  EXPECT_GT(Pattern::of_rank({Collective::broadcast}, 1, 2, 2).check(buffer, {0, length, 5}).count, length / 2);
  for (const std::size_t element : {70001U, 99999U})
    buffer.store(element * sizeof(float), std::as_bytes(std::span<const float>(std::array{0.25F})));
  const auto wrong = pattern.check(buffer, {0, length, 5});
  EXPECT_EQ(wrong.count, 2);
  EXPECT_EQ(wrong.first.value().element, 70001);
  EXPECT_EQ(wrong.first.value().found, "0.25");
}

}  // namespace

}  // namespace ddpdoctor
