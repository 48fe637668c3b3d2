#include "logs/dumps/dump_reader.h"

#include <re2/re2.h>

#include <charconv>
#include <utility>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

using Node = DataTree::Index;

constexpr std::size_t longest_name = 300;

std::int64_t believed(std::int64_t number, std::int64_t most) {
  if (number < 0 || number > most) throw DamagedDump("it has a number that can't be right");
  return number;
}

Latency time_in(std::int64_t nanoseconds) {
  return Latency(believed(nanoseconds, Latency(std::chrono::years(190)).count()));
}

}  // namespace

bool looks_like_a_dump(std::string_view start) {
  static const RE2 opening(
      R"re(\x80[\x02-\x05]|(\xEF\xBB\xBF)?\s*((```|//|#).*\n\s*)*\{\s*"(comm_lib_version|entries|nccl_comm_state|nccl_version|pg_config|pg_status|version)")re",
      RE2::Latin1);
  static const RE2 key("pg_config|pg_status|collective_seq_id|comm_lib_version", RE2::Latin1);
  const std::string sample(start.substr(0, 4096));
  return opening.Match(sample, 0, sample.size(), RE2::ANCHOR_START, nullptr, 0) && RE2::PartialMatch(sample, key);
}

std::optional<int> rank_in_file_name(const std::string& path) {
  static const RE2 copy_mark(R"( ?\(\d+\)| copy( \d+)?)", RE2::Latin1);
  static const RE2 in_name(R"((?i)rank[_-]?(\d+)[^/]*$)", RE2::Latin1);
  static const RE2 last_number(R"((\d+)[^/\d]*$)", RE2::Latin1);
  static const RE2 in_folder(R"((?i)(?:^|/|rank[_-]?)(\d+)/[^/]*$)", RE2::Latin1);
  auto name = path;
  RE2::GlobalReplace(&name, copy_mark, "");
  for (const auto* pattern : {&in_name, &last_number, &in_folder}) {
    if (int rank = 0; RE2::PartialMatch(name, *pattern, &rank) && rank < limits::job_ranks) return rank;
  }
  return std::nullopt;
}

Node DumpReader::field(Node dictionary, std::string_view name) {
  auto found = tree_.add_none();
  tree_.for_each_field(dictionary, [&](std::string_view key, Node value) { found = key == name ? value : found; });
  return found;
}

// Each has "ranks": "[0, 1, 2]". Gloo's one item has no name, and is the default group's until another is made.
void DumpReader::read_groups(Node config, RecorderDump& dump) {
  std::size_t groups = 0;
  tree_.for_each_field(config, [&](std::string_view name, Node group) {
    if (++groups > limits::process_groups) throw DamagedDump("it has too many groups");
    Membership own{.name = std::string(name.substr(0, 100)), .rank = -1};
    const auto text = tree_.text(field(group, "ranks")).substr(0, 8 * limits::job_ranks);
    for (const auto* at = text.begin(); at != text.end() && own.size < limits::job_ranks; ++at) {
      int rank = 0;
      const auto [end, error] = std::from_chars(at, text.end(), rank);
      if (error != std::errc{}) continue;
      dump.world_size = std::max(dump.world_size, static_cast<int>(believed(rank, limits::job_ranks - 1)) + 1);
      own.first = own.first.value_or(rank);
      if (rank == dump.rank) own.rank = own.size;
      ++own.size;
      at = end - 1;
    }
    if (own.size > 0 && own.rank < 0) throw DamagedDump("the rank in its name is not among those of its groups");
    if (own.size > 0 && !name.empty()) dump.trace.memberships.push_back(own);
  });
}

void DumpReader::read_entry(Node node, RecorderEntry& entry) {
  const auto fill = [&](Node list, std::vector<RecordedTensor>& tensors, const auto& set) {
    std::size_t count = 0;
    tree_.for_each_item(list, [&](Node item) {
      tensors.resize(std::max(tensors.size(), ++count));
      set(tensors[count - 1], item);
    });
  };
  const auto set_type = [&](RecordedTensor& tensor, Node item) { tensor.type = tree_.text(item).substr(0, 32); };
  const auto set_sizes = [&](RecordedTensor& tensor, Node item) {
    tree_.for_each_item(item, [&](Node size) { tensor.sizes.push_back(tree_.integer(size)); });
  };
  entry = {};
  tree_.for_each_field(node, [&](std::string_view key, Node value) {
    const auto count = [&] { return believed(tree_.integer(value), limits::recorded_number); };
    if (key == "collective_seq_id") entry.collective = count();
    if (key == "p2p_seq_id") entry.transfer = count();
    if (key == "op_id") entry.operation = count();
    if (key == "profiling_name") entry.title = tree_.text(value).substr(0, longest_name);
    if (key == "is_p2p") entry.is_transfer = tree_.integer(value) != 0;
    if (key == "retired") entry.is_retired = tree_.integer(value) != 0;
    if (key == "time_created_ns") entry.created = time_in(tree_.integer(value));
    if (key == "time_discovered_completed_ns" && tree_.integer(value) > 0)
      entry.completed = time_in(tree_.integer(value));
    if (key == "input_sizes") fill(value, entry.inputs, set_sizes);
    if (key == "output_sizes") fill(value, entry.outputs, set_sizes);
    if (key == "input_dtypes") fill(value, entry.inputs, set_type);
    if (key == "output_dtypes") fill(value, entry.outputs, set_type);
    if (key != "process_group") return;
    auto* next = &entry.group;
    tree_.for_each_item(
        value, [&](Node item) { *std::exchange(next, &entry.description) = tree_.text(item).substr(0, longest_name); });
  });
  if (entry.title.empty() || entry.collective + entry.transfer == 0 || entry.created == 0ns)
    throw DamagedDump("an entry has no name, number or time; PyTorch before 2.4 wrote them in another format");
}

Stack DumpReader::stack_of(Node entry) {
  constexpr std::size_t deepest = 64;
  Stack stack;
  tree_.for_each_item(field(entry, "frames"), [&](Node frame) {
    if (stack.size() >= deepest) return;
    const auto file = tree_.text(field(frame, "filename")).substr(0, longest_name);
    if (!file.ends_with(".py")) return;  // with TORCH_FR_CPP_STACK, C++'s frames come first
    stack.push_back({std::string(file),
                     static_cast<int>(std::clamp<std::int64_t>(tree_.integer(field(frame, "line")), 0, 1 << 30)),
                     std::string(tree_.text(field(frame, "name")).substr(0, 100))});
  });
  return stack;
}

RecorderDump DumpReader::read(const std::string& path, std::string& bytes, Latency written) {
  constexpr std::size_t calls_kept = 128;
  const auto rank = rank_in_file_name(path);
  if (!rank)
    throw DamagedDump(
        "a dump doesn't say which rank wrote it, so its file's name must end in the rank, as trace_5 does");
  RecorderDump dump{.file = path, .rank = *rank, .written = written};
  tree_.clear();
  const auto top = bytes.starts_with('\x80') ? parse_pickle(bytes, tree_) : parse_json_in_place(bytes, tree_);
  if (const auto version = tree_.text(field(top, "version")); !version.starts_with("2."))
    throw DamagedDump("its format is " + shown(version) + ", and only 2.x is known");
  read_groups(field(top, "pg_config"), dump);

  std::vector<Node> nodes;
  tree_.for_each_item(field(top, "entries"), [&](Node node) { nodes.push_back(node); });
  nodes.erase(nodes.begin(), nodes.end() - static_cast<std::ptrdiff_t>(std::min(nodes.size(), limits::ring_entries)));
  entries_.resize(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) read_entry(nodes[i], entries_[i]);
  auto memberships = std::move(dump.trace.memberships);
  auto& trace = dump.trace = trace_of(entries_);
  trace.memberships = std::move(memberships);
  if (trace.groups.size() > limits::process_groups) throw DamagedDump("it has too many groups");
  if (trace.calls.empty()) return dump;

  dump.first_call = trace.calls.front().time;
  const auto* unended =
      first_where(trace.calls, [](const RecordedCall& call) { return call.state != CallState::ended; });
  const auto time = (unended != nullptr ? *unended : trace.calls.back()).time;
  const auto node =
      nodes[static_cast<std::size_t>(std::ranges::find(entries_, time, &RecorderEntry::created) - entries_.begin())];
  dump.stack = stack_of(node);
  dump.timeout =
      Duration(believed(tree_.integer(field(node, "timeout_ms")), Duration(std::chrono::years(100)).count()));
  trace.keep_latest(calls_kept);
  return dump;
}

}  // namespace ddpdoctor
