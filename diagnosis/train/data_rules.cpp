
#include "diagnosis/train/outcome.h"
#include "diagnosis/train/rules.h"

namespace ddpdoctor {
namespace {

std::optional<Finding> unusable_files(const Member& member) {
  const auto& files = member.launch.training->files;
  if (!files || files->error.empty()) return std::nullopt;
  return Finding{
      .code = Code::invalid_data,
      // Each node has waited for another time, which would split one cause into several findings.
      .summary = "The data can't be used: " + (files->timed_out ? "its folder did not answer in time" : files->error),
      .evidence = {fmt::format("{} has --data {}", member.node, shown(member.launch.training->data_folder))},
      .fix = {.text = files->timed_out ? "Check that folder's disk or mount. If it is only slow, raise --timeout."
                                       : "Copy or download the files again, or give --data their folder."}};
}

Findings different_files(const ClusterFacts& facts) {
  const auto& roster = facts.roster;
  std::vector<std::optional<std::string>> contents;
  for (const auto& member : roster) {
    const auto data = member.launch.training->files.value_or(DataView{});
    contents.emplace_back(
        fmt::format("{} and {} held out, with checksum {:08x}", data_text(data), data.held_out, data.checksum));
  }
  const auto [usual, dissenters] = disagreement(contents, *contents[facts.coordinator]);
  if (dissenters.empty()) return {};
  Finding finding{.code = Code::invalid_data,
                  .nodes = names_at(roster, dissenters),
                  .fix = {.text = "Give every node a copy of the same files."}};
  finding.summary = fmt::format("The data on {} differs from the others'", host_list(finding.nodes));
  for (const auto i : dissenters) add_unique(finding.evidence, fmt::format("{} has {}", roster[i].node, *contents[i]));
  finding.evidence.push_back("The others have " + usual);
  return {finding};
}

}  // namespace

std::string why_unfit(const Training& training, int ranks) {
  if (ranks > limits::ranks) return "";  // such a group is not trained at all
  if (steps_an_epoch(training, ranks) == 0) {
    return fmt::format("{} to train on, fewer than one global batch of {} x {}",
                       "the data has " + count_of(static_cast<std::size_t>(data_of(training, ranks).images), "image"),
                       count_of(static_cast<std::size_t>(ranks), "rank"), training.batch_size);
  }
  const auto steps = planned_steps(training, ranks);
  if (steps <= limits::steps) return "";
  return fmt::format("--epochs {} makes {} steps, and the limit is {}", *training.epochs, steps, limits::steps);
}

Findings data_findings(const ClusterFacts& facts, bool may_be_everyone) {
  const auto& roster = facts.roster;
  Findings findings;
  add_for_each_member(findings, roster, [&](Position i) { return unusable_files(roster[i]); });
  if (findings.empty()) findings = different_files(facts);
  if (!findings.empty() || !may_be_everyone) return findings;
  const auto why = why_unfit(*roster.front().launch.training, total_ranks(roster));
  if (why.empty()) return {};
  return {{.code = Code::invalid_data,
           .summary = "The run doesn't suit this group: " + why,
           .fix = {.text = "Change --batch-size, --epochs or the number of ranks."}}};
}

}  // namespace ddpdoctor
