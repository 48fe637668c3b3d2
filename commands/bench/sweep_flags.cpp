#include <array>
#include <cmath>

#include <fmt/format.h>

#include "cli/arguments.h"
#include "commands/bench/sweep.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/text/phrases.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

std::optional<Bytes> read_size(const JobFlags& flags, const std::string& flag) {
  if (!flags.contains(flag)) return std::nullopt;
  const auto& text = flags.at(flag);
  const auto size = parse_size(text);
  if (!size) refuse(flag, text, "expected a number of bytes, optionally followed by K, M or G");
  if (*size == 0 || *size > limits::message)
    refuse(flag, text, fmt::format("a size must be from 1 B to {}", bytes_text(limits::message)));
  return size;
}

// `names` is a comma-separated list, or "all".
template <class Enum, class Name>
std::vector<Enum> read_choices(std::string_view what, const std::string& names, const Name& name_for,
                               const std::map<std::string, Enum>& aliases = {}) {
  const auto all = all_values<Enum>();
  Strings known;
  for (const auto value : all) known.emplace_back(name_for(value));
  std::vector<Enum> chosen;
  for (const auto& word : split(names, ',')) {
    const auto* match = first_where(all, [&](Enum value) { return name_for(value) == word; });
    if (match != nullptr || aliases.contains(word)) {
      add_unique(chosen, match != nullptr ? *match : aliases.at(word));
    } else if (word == "all") {
      for (const auto value : all) add_unique(chosen, value);
    } else {
      const auto meant = closest_spelling(word, known);
      throw UsageError(
          fmt::format("unknown {} {}; {}", what, shown(word),
                      meant ? fmt::format("did you mean {}?", *meant) : "expected " + join(known, ", ") + " or all"));
    }
  }
  return chosen;
}

std::vector<Collective> read_collectives(const Strings& words) {
  std::map<std::string, Collective> aliases{{"all_to_all", Collective::alltoall},
                                            {"reducescatter", Collective::reduce_scatter}};
  for (const auto collective : all_values<Collective>()) {
    aliases[std::string(nccl_tests_name(collective))] = aliases[fmt::format("{}_perf", nccl_tests_name(collective))] =
        collective;
  }
  auto names = words.empty() ? "allreduce" : join(words, ",");
  std::ranges::replace(names, '-', '_');
  return read_choices("collective", names, name_of<Collective>, aliases);
}

void read_sizes(const JobFlags& flags, Sweep& sweep) {
  const auto least = read_size(flags, "--minbytes");
  const auto most = read_size(flags, "--maxbytes");
  const auto step = read_size(flags, "--stepbytes");
  sweep.max_bytes = most.value_or(std::max(sweep.max_bytes, least.value_or(0)));
  sweep.min_bytes = least.value_or(std::min(sweep.min_bytes, sweep.max_bytes));
  sweep.step_bytes = step.value_or(sweep.step_bytes);
  // A line written for nccl-tests gives the same rows here.
  sweep.step_factor =
      read_count(flags, "--stepfactor", 1, limits::iterations, step || (least && most) ? 1 : sweep.step_factor);
  sweep.has_empty_rows = least.has_value();
  if (sweep.min_bytes > sweep.max_bytes) {
    throw UsageError(fmt::format("the smallest size (-b {}) is above the largest (-e {})", flags.at("--minbytes"),
                                 flags.at("--maxbytes")));
  }
}

Method read_method(const JobFlags& flags) {
  Method method;
  method.iterations = read_count(flags, "--iters", 1, limits::iterations, method.iterations);
  method.grouped = read_count(flags, "--agg-iters", 1, limits::iterations, method.grouped);
  method.warmups = read_count(flags, "--warmup-iters", 0, limits::iterations, method.warmups);
  method.checks = read_count(flags, "--check", 0, limits::iterations, method.checks);
  method.blocking = static_cast<Blocking>(read_count(flags, "--blocking", 0, 3, 0));
  method.graph_launches = read_count(flags, "--cudagraph", 0, limits::iterations, 0);
  method.registration = static_cast<BufferRegistration>(read_count(flags, "--local-register", 0, 2, 0));
  constexpr std::int64_t most_in_a_graph = 100'000;
  if (method.graph_launches > 0 && method.blocking != Blocking::none)
    throw UsageError("-G can't be used with -z, because a CUDA graph can't capture its waits");
  if (method.graph_launches > 0 && std::int64_t{method.iterations} * method.grouped > most_in_a_graph)
    throw UsageError(fmt::format("-G captures at most {} operations, and -n times -m is more", most_in_a_graph));
  if (flags.contains("--algorithm")) {
    const auto& name = flags.at("--algorithm");
    if (name != "ring" && name != "bcube") refuse("--algorithm", name, "expected ring or bcube");
    method.algorithm = name == "ring" ? Algorithm::ring : Algorithm::bcube;
  }
  return method;
}

void read_transport(const JobFlags& flags, Sweep& sweep) {
  if (!flags.contains("--transport") || flags.at("--transport") == "tcp") return;
  const auto& name = flags.at("--transport");
  if (name != "ibverbs") refuse("--transport", name, "expected tcp or ibverbs");
  sweep.transport = Transport::ibverbs;
  const auto is_possible = [](Collective each) { return each == Collective::allreduce || each == Collective::barrier; };
  if (!std::ranges::all_of(sweep.collectives, is_possible) || sweep.method.algorithm != Algorithm::ring) {
    refuse("--transport", name, "over ibverbs, Gloo supports only the ring allreduce and the barrier");
  }
}

// As C reads it, and also in binary after 0b. Nothing where it is no number.
std::optional<int> split_operand(const std::string& text, int base) {
  const bool is_binary = base == 0 && text.starts_with("0b");
  const auto digits = text.substr(is_binary ? 2 : 0);
  char* end = nullptr;
  const auto number = std::strtoull(digits.c_str(), &end, is_binary ? 2 : base);
  if (digits.empty() || digits.starts_with('-') || *end != '\0') return std::nullopt;
  // A mask's upper bits touch no rank.
  constexpr unsigned long long top = 1U << 30U;
  return static_cast<int>(number < top ? number : top | (number % top));
}

}  // namespace

std::optional<Bytes> parse_size(std::string_view text) {
  const auto digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto number = parse_decimal(text.substr(0, digits));
  const auto unit = lower_case(text.substr(digits));
  double scale = 1;
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    const bool matches = unit == prefix || unit == prefix + "b" || (!prefix.empty() && unit == prefix + "ib");
    if (number && matches) return static_cast<Bytes>(std::min(*number * scale, 0x1p63));
    scale *= 1024;
  }
  return std::nullopt;
}

Sweep read_sweep(const Strings& collectives, const JobFlags& flags) {
  const auto text = [&](const std::string& flag, const std::string& otherwise) {
    return flags.contains(flag) ? flags.at(flag) : otherwise;
  };
  Sweep sweep{.collectives = read_collectives(collectives),
              .types = read_choices<DataType>(
                  "type", text("--datatype", "float"), type_name,
                  {{"float16", DataType::half}, {"float32", DataType::float32}, {"float64", DataType::float64}}),
              .ops = read_choices<ReduceOp>("operation", text("--op", "sum"), name_of<ReduceOp>)};
  read_sizes(flags, sweep);
  sweep.root = text("--root", "") == "all" ? every_root : read_count(flags, "--root", every_root, limits::ranks - 1, 0);
  sweep.cycles = read_count(flags, "--run-cycles", 0, static_cast<int>(limits::rows), 1);
  sweep.method = read_method(flags);
  sweep.average = static_cast<Average>(read_count(flags, "--average", 0, 3, 1));
  sweep.least_bandwidth = read_rate(flags, "--min-busbw");
  if (sweep.least_bandwidth && sweep.collectives == std::vector{Collective::barrier})
    throw UsageError("--min-busbw needs a collective that moves data");
  read_transport(flags, sweep);
  sweep.gradient_bytes = read_size(flags, "--gradient-size");
  if (sweep.gradient_bytes && !contains(sweep.collectives, Collective::allreduce))
    throw UsageError("--gradient-size needs allreduce among the collectives");
  return sweep;
}

void refuse_nccl_tests_variables(const Environment& environment) {
  constexpr std::string_view ranks = "give RANK and WORLD_SIZE, or --rank and --world-size";
  constexpr std::string_view equal_parts = "bench's alltoall sends equal parts";
  constexpr auto reasons = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"NCCL_TESTS_DEVICE", "choose GPUs with CUDA_VISIBLE_DEVICES"},
      {"NCCL_TESTS_MIN_BW", "use --min-busbw, which judges the largest size"},
      {"NCCL_TESTS_COMM_RANK", ranks},
      {"NCCL_TESTS_COMM_NRANKS", ranks},
      {"NCCL_TESTS_ALLTOALLV_SPREAD", equal_parts},
      {"NCCL_TESTS_ALLTOALLV_MATRIX_FILE", equal_parts},
      {"NCCL_TESTS_ALLTOALLV_MATRIX_SCALE", equal_parts},
  });
  for (const auto& [variable, reason] : reasons) {
    const std::string name(variable);
    const auto value = value_of(environment, name);
    if (!value.empty())
      throw UsageError(fmt::format("nccl-tests' {}={} is not supported, so unset it: {}", name, shown(value), reason));
  }
}

Split read_split(const Environment& environment) {
  if (const auto mask = value_of(environment, "NCCL_TESTS_SPLIT_MASK"); !mask.empty()) {
    const auto operand = split_operand(std::string(trim(mask)), 16);
    if (!operand) refuse("NCCL_TESTS_SPLIT_MASK", mask, "expected a hexadecimal number, such as 0x7");
    return {SplitBy::bit_and, *operand};
  }
  const auto given = value_of(environment, "NCCL_TESTS_SPLIT");
  auto text = lower_case(given);
  std::erase(text, ' ');
  if (text.empty()) return {};
  const auto names = words("and or mod div & | % /");
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto by = static_cast<SplitBy>(i % 4);
    const auto operand = text.starts_with(names[i]) ? split_operand(text.substr(names[i].size()), 0) : std::nullopt;
    if (operand && (*operand > 0 || by < SplitBy::modulo)) return {by, *operand};
  }
  refuse("NCCL_TESTS_SPLIT", given, "expected AND, OR, MOD or DIV and a number, such as \"MOD 8\"");
}

void require_runnable(const Sweep& sweep, std::optional<int> ranks) {
  if (ranks && sweep.root >= *ranks)
    throw UsageError(fmt::format("--root {}: the group has only ranks 0 to {}", sweep.root, *ranks - 1));
  if (!steps_of(sweep, ranks.value_or(1), limits::message)) {
    throw UsageError(
        fmt::format("the sweep has more than {} rows; use -f 2 to double the size in each row, or ask for fewer sizes, "
                    "types or operations",
                    limits::rows));
  }
}

}  // namespace ddpdoctor
