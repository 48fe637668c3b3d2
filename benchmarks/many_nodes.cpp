// The rules and the reports on 4,096 simulated nodes.

#include <benchmark/benchmark.h>

#include "facts/limits.h"
#include "report/json/json_report.h"
#include "report/terminal/terminal.h"
#include "tests/unit/sample.h"

namespace ddpdoctor {
namespace {

constexpr int nodes = limits::members;

RunFacts with_libraries(RunFacts facts) {
  facts.exam.nccl.resize(facts.roster.size());
  for (Position i = 0; i < facts.roster.size(); ++i) {
    facts.roster[i].host.resources = {
        .open_files = {1 << 16, 1 << 20}, .cpu_mask = "ffff", .machine = facts.roster[i].id};
    facts.exam.nccl[i].predicted = facts.exam.profiles[i].gloo.devices.front();
    facts.devices.gloo.push_back({i, Tensors::cpu, {.ranks = 2, .gaps = std::vector<Gap>{}}});
  }
  return facts;
}

RunFacts blocked_node() {
  auto facts = sound_run(nodes);
  fail_paths(facts, {.connection = {.contact = Contact::silent}}, [](const Path& path) { return path.to == 2500; });
  return facts;
}

RunFacts slow_nodes() {
  const auto measure = [](Position from, Position /*to*/, bool /*is_alone*/) {
    return at_megabits(from % 500 == 77 ? 1000 : 10000);
  };
  auto facts = smoke_run(nodes, measure, 4);
  retest(facts, measure);
  return facts;
}

void add(const char* name, const RunFacts& facts) {
  const auto run = [facts](benchmark::State& state) {
    std::string text;
    for ([[maybe_unused]] auto iteration : state) {
      const auto report = report_of(facts);
      text = terminal_report(report, "", {.width = 120});
      benchmark::DoNotOptimize(json_report(report));
    }
    state.counters["lines"] = static_cast<double>(std::ranges::count(text, '\n'));
    state.SetLabel(verdicts(facts));
  };
  benchmark::RegisterBenchmark(name, run)->Unit(benchmark::kMillisecond)->Iterations(3);
}

void add_all() {
  add("check/sound", with_libraries(sound_run(nodes)));
  add("check/blocked_node", with_libraries(blocked_node()));
  add("smoke/slow_nodes", with_libraries(slow_nodes()));
}

}  // namespace
}  // namespace ddpdoctor

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  ddpdoctor::add_all();
  benchmark::RunSpecifiedBenchmarks();
}
