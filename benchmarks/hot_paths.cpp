// The loops that touch every element in `ddpdoctor bench`, beside memcpy.
#include <cstring>
#include <functional>

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include "collectives/kernels.h"
#include "collectives/pattern.h"

namespace ddpdoctor {
namespace {

// Rates count the bytes of one buffer, although a reduction reads two and writes one.
struct Buffers {
  Buffers(const Operation& operation, std::size_t length)
      : bytes(length),
        count(length / element_size(operation.type)),
        pattern(Pattern::of_rank(operation, 0, 2, 1)),
        a(length),
        b(length) {
    pattern.fill(a, {0, count});
    Pattern::of_rank(operation, 1, 2, 1).fill(b, {0, count});
  }

  std::size_t bytes;
  std::size_t count;
  Pattern pattern;
  HostBuffer a;
  HostBuffer b;
};

void add(const std::string& name, const Operation& operation, const std::function<void(Buffers&)>& work) {
  const auto run = [=](benchmark::State& state) {
    Buffers buffers(operation, static_cast<std::size_t>(state.range(0)));
    for ([[maybe_unused]] auto iteration : state) {
      work(buffers);
      benchmark::ClobberMemory();
    }
    state.SetBytesProcessed(state.iterations() * state.range(0));
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->Arg(1 << 20)->Arg(64 << 20);
}

void add_type(DataType type) {
  const auto name = [&](std::string_view work) { return fmt::format("{}/{}", work, type_name(type)); };
  add(name("fill"), {.type = type}, [](Buffers& in) { in.pattern.fill(in.a, {0, in.count}); });
  add(name("validate"), {.type = type},
      [](Buffers& in) { benchmark::DoNotOptimize(in.pattern.check(in.a, {0, in.count}).count); });
  for (const auto op : {ReduceOp::sum, ReduceOp::prod, ReduceOp::min, ReduceOp::max}) {
    add(name(name_of(op)), {.type = type, .op = op}, [reduce = reduction_for(type, op)](Buffers& in) {
      reduce(in.a.bytes().data(), in.a.bytes().data(), in.b.bytes().data(), in.count);
    });
  }

  add(name("divide"), {.type = type, .op = ReduceOp::avg},
      [=](Buffers& in) { divide(type, in.a.bytes().data(), in.count, 3); });
  if (element_size(type) != 2) return;
  // The floats are what fills a buffer here.
  add(name("widen"), {.type = type}, [=](Buffers& in) {
    widen(type, reinterpret_cast<float*>(in.b.bytes().data()), in.a.bytes().data(), in.bytes / sizeof(float));
  });
  add(name("narrow"), {}, [=](Buffers& in) {
    narrow(type, in.b.bytes().data(), reinterpret_cast<const float*>(in.a.bytes().data()), in.count);
  });
}

void add_all() {
  add("memcpy/bytes", {}, [](Buffers& in) { std::memcpy(in.a.bytes().data(), in.b.bytes().data(), in.bytes); });
  for (const auto type : all_values<DataType>()) add_type(type);
}

}  // namespace

}  // namespace ddpdoctor

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  ddpdoctor::add_all();
  benchmark::RunSpecifiedBenchmarks();
}
