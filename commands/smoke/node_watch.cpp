
#include "commands/smoke/stages.h"
#include "facts/launch/job.h"

namespace ddpdoctor {
namespace {

std::vector<Counter> rises(const std::vector<Counter>& before, const std::vector<Counter>& after) {
  std::vector<Counter> risen;
  for (const auto& counter : after) {
    const auto earlier = std::ranges::find(before, counter.name, &Counter::name);
    if (earlier != before.end() && earlier->count < counter.count)
      risen.push_back({counter.name, counter.count - earlier->count, counter.is_damage});
  }
  return risen;
}

}  // namespace

void NodeWatch::look() {
  const auto nodes = members_by_node(facts_.roster);
  const Survey* addresses = sweep_addresses(facts_);
  const auto asked_at = wall_clock();
  std::vector<Pending<Vitals>> answers;
  for (const auto& members : nodes) {
    const auto i = members.front();
    const bool has_device = addresses != nullptr && !addresses->plan[i].empty();
    answers.push_back(inquiry_.ask(
        i, VitalsRequest{has_device ? addresses->plan[i].front().interface : "", inquiry_.timing().patience()}));
  }
  const auto seen = inquiry_.collect(answers);
  const auto answered_at = wall_clock();
  if (first_.empty()) first_ = seen;
  auto& states = facts_.smoke->nodes;
  states.resize(nodes.size());
  for (std::size_t n = 0; n < nodes.size(); ++n) {
    auto& state = states[n];
    const auto& [load, counters, software, time, hardware] = seen[n];
    state.member = nodes[n].front();
    if (!time) continue;
    state.load = {std::max(state.load.cpus, load.cpus), std::max(state.load.traffic, load.traffic),
                  std::max(state.load.rdma_traffic, load.rdma_traffic)};
    state.rises = rises(first_[n].counters, counters);
    state.software = software;
    state.hardware = hardware;
    state.clock_ahead = seconds(*time - std::max(asked_at, std::min(*time, answered_at)));
  }
}

}  // namespace ddpdoctor
