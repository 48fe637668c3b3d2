#include "facts/bench/sweep.h"

#include <algorithm>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

// At most one more than the limit of rows.
std::vector<Bytes> sizes_of(const Sweep& sweep) {
  std::vector<Bytes> sizes;
  for (Bytes size = sweep.min_bytes; size <= sweep.max_bytes && sizes.size() <= limits::rows;
       size = sweep.step_factor > 1 ? size * static_cast<Bytes>(sweep.step_factor) : size + sweep.step_bytes) {
    sizes.push_back(size);
  }
  return sizes;
}

std::vector<Operation> operations_of(const Sweep& sweep, Collective collective, int ranks) {
  if (collective == Collective::barrier) return {{collective}};
  const int first_root = has_root(collective) ? std::max(sweep.root, 0) : 0;
  const int last_root = has_root(collective) && sweep.root == every_root ? ranks - 1 : first_root;
  std::vector<Operation> operations;
  for (const auto type : sweep.types) {
    for (const auto op : reduces(collective) ? sweep.ops : std::vector{ReduceOp::sum}) {
      for (int root = first_root; root <= last_root; ++root) operations.push_back({collective, type, op, root});
    }
  }
  return operations;
}

template <class Enum>
bool is_a_choice(const std::vector<Enum>& chosen) {
  return !chosen.empty() && chosen.size() <= all_values<Enum>().size();
}

template <class Enum>
std::string names_text(const std::vector<Enum>& values, std::string_view (*name)(Enum) = name_of<Enum>) {
  Strings names;
  for (const auto value : values) names.emplace_back(name(value));
  return join(names, ",");
}

}  // namespace

int Split::colour_of(int rank) const {
  const int process = rank / ranks_a_process;
  return by == SplitBy::bit_and  ? process & operand
         : by == SplitBy::bit_or ? process | operand
         : by == SplitBy::modulo ? process % operand
                                 : process / operand;
}

std::vector<int> Split::group_of(int rank, int ranks) const {
  std::vector<int> group;
  for (int other = 0; other < ranks; ++other) {
    if (colour_of(other) == colour_of(rank)) group.push_back(other);
  }
  return group;
}

int Split::smallest_group(int ranks) const {
  std::map<int, int> sizes;
  for (int rank = 0; rank < ranks; ++rank) ++sizes[colour_of(rank)];
  int smallest = ranks;
  for (const auto& [colour, size] : sizes) smallest = std::min(smallest, size);
  return smallest;
}

bool is_within_limits(const Sweep& sweep) {
  const auto within = [](int number, int least) { return number >= least && number <= limits::iterations; };
  const auto& method = sweep.method;
  return is_a_choice(sweep.collectives) && is_a_choice(sweep.types) && is_a_choice(sweep.ops) &&
         within(sweep.root, every_root) && sweep.min_bytes > 0 && sweep.min_bytes <= sweep.max_bytes &&
         sweep.step_bytes > 0 &&
         std::max({sweep.max_bytes, sweep.step_bytes, sweep.gradient_bytes.value_or(0)}) <= limits::message &&
         within(sweep.step_factor, 1) && within(sweep.cycles, 0) && within(method.iterations, 1) &&
         within(method.grouped, 1) && within(method.warmups, 0) && within(method.checks, 0) &&
         within(method.graph_launches, 0) && sweep.split.ranks_a_process >= 1 &&
         sweep.split.operand >= (sweep.split.by >= SplitBy::modulo ? 1 : 0);
}

Strings settings_of(const Sweep& sweep) {
  const auto& method = sweep.method;
  return {"bench " + names_text(sweep.collectives),
          "-d " + names_text(sweep.types, type_name),
          "-o " + names_text(sweep.ops),
          fmt::format("-r {}", sweep.root),
          fmt::format("-b {}", sweep.min_bytes),
          fmt::format("-e {}", sweep.max_bytes),
          sweep.step_factor > 1 ? fmt::format("-f {}", sweep.step_factor) : fmt::format("-i {}", sweep.step_bytes),
          fmt::format("-N {}", sweep.cycles),
          fmt::format("-n {}", method.iterations),
          fmt::format("-m {}", method.grouped),
          fmt::format("-w {}", method.warmups),
          fmt::format("-c {}", method.checks),
          fmt::format("-z {}", static_cast<int>(method.blocking)),
          fmt::format("-G {}", method.graph_launches),
          fmt::format("-R {}", static_cast<int>(method.registration)),
          sweep.split.by == SplitBy::bit_and && sweep.split.operand == 0
              ? "no NCCL_TESTS_SPLIT"
              : fmt::format("NCCL_TESTS_SPLIT={}{} with -g {}",
                            std::string_view("&|%/").at(static_cast<std::size_t>(sweep.split.by)), sweep.split.operand,
                            sweep.split.ranks_a_process),
          fmt::format("-a {}", static_cast<int>(sweep.average)),
          fmt::format("--algorithm {}", name_of(method.algorithm)),
          fmt::format("--transport {}", name_of(sweep.transport)),
          sweep.least_bandwidth ? fmt::format("--min-busbw {}", sweep.least_bandwidth->gigabytes()) : "no --min-busbw",
          sweep.gradient_bytes ? fmt::format("--gradient-size {}", *sweep.gradient_bytes) : "no --gradient-size"};
}

std::optional<std::vector<Step>> steps_of(const Sweep& sweep, int ranks, Bytes largest) {
  const auto sizes = sizes_of(sweep);
  if (sizes.size() > limits::rows) return std::nullopt;
  std::vector<Step> cycle;
  for (const auto collective : sweep.collectives) {
    for (const auto& operation : operations_of(sweep, collective, ranks)) {
      if (collective == Collective::barrier) {
        cycle.push_back({operation});
        continue;
      }
      for (const Bytes size : sizes) {
        const auto step = Step::fitting(operation, size, ranks);
        if (step.size(ranks) > largest) break;
        if (step.count > 0 || sweep.has_empty_rows || size == sizes.back()) cycle.push_back(step);
      }
      if (cycle.size() > limits::rows) return std::nullopt;
    }
  }
  if (cycle.empty()) return cycle;
  const auto most_cycles = limits::rows / cycle.size();
  const auto cycles = sweep.cycles == 0 ? most_cycles : static_cast<std::size_t>(sweep.cycles);
  if (most_cycles == 0 || cycles > most_cycles) return std::nullopt;
  std::vector<Step> steps;
  for (std::size_t i = 0; i < cycles; ++i) append(steps, cycle);
  return steps;
}

int buffers_needed(const Sweep& sweep) {
  using enum Collective;
  const auto needs_a_copy = [&](Collective collective) {
    return is_one_of(collective, {reduce_scatter, alltoall, sendrecv}) ||
           (collective == allreduce && sweep.method.algorithm == Algorithm::bcube);
  };
  return std::ranges::any_of(sweep.collectives, needs_a_copy) ? 3 : 2;
}

}  // namespace ddpdoctor
