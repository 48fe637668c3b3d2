

#include "diagnosis/nccl/rules.h"

namespace ddpdoctor {
namespace {

std::optional<Finding> unloaded(const Member& member, const NcclView& view, bool has_nccl) {
  const bool was_named = view.source == NcclSource::flag;
  // A PyTorch with NCCL built in needs no library, though the doctor does.
  const bool is_needed = has_nccl && has_gpu(member) && view.job_version == 0 && view.is_complete;
  if (view.load_error.empty() || member.host.cuda.driver == Driver::left_out || (!was_named && !is_needed))
    return std::nullopt;
  const bool is_unknown = view.source == NcclSource::none;
  // Without the job's interpreter, the doctor may only have looked in the wrong place.
  const bool is_certain = !is_unknown || !member.launch.python.empty() || demands_nccl(member.launch);
  return Finding{
      .code = Code::backend_unavailable,
      .severity = is_certain ? Severity::error : Severity::warning,
      .summary = is_unknown ? "No NCCL library was found" : fmt::format("{} can't be loaded as NCCL", shown(view.path)),
      .evidence = {fmt::format("{}: {}", member.node, view.load_error)},
      .fix = {.text = "Activate the job's environment, or name its interpreter with --python or its libnccl.so.2 "
                      "with --nccl-lib. Gloo works without it."}};
}

std::optional<Finding> skew(const ClusterFacts& facts, bool has_nccl) {
  const auto& [roster, views] = std::tie(facts.roster, facts.exam.nccl);
  std::vector<std::optional<std::string>> versions;
  versions.reserve(views.size());
  for (const auto& view : views) {
    versions.push_back(view.job_version != 0 ? std::optional(NcclVersion{view.job_version}.text()) : std::nullopt);
  }
  const auto [usual, dissenters] = disagreement(versions, versions[facts.coordinator].value_or(""));
  if (dissenters.empty()) return std::nullopt;
  const auto sample = static_cast<Position>(std::ranges::find(versions, usual) - versions.begin());
  // From 2.23 on, NCCL refuses any difference. Before, its messages changed with the second number.
  const bool breaks = std::ranges::any_of(dissenters, [&](Position i) {
    return NcclVersion{views[i].job_version}.is_at_least(23) ||
           views[i].job_version / 100 != views[sample].job_version / 100;
  });
  Finding finding{.code = Code::nccl_version,
                  .severity = !has_nccl ? Severity::info
                              : breaks  ? Severity::error
                                        : Severity::warning,
                  .nodes = names_at(roster, dissenters),
                  .fix = {.text = "Give every node the same PyTorch, which brings its own NCCL: upgrading the system's "
                                  "copy doesn't change it."}};
  finding.summary =
      fmt::format("NCCL is {} on {} and {} elsewhere", *versions[dissenters.front()], host_list(finding.nodes), usual);
  auto listed = dissenters;
  listed.push_back(sample);
  for (const auto i : listed) {
    add_unique(finding.evidence,
               fmt::format("{}: {} {}", roster[i].node, *versions[i],
                           views[i].version == views[i].job_version ? "at " + views[i].path : "built into PyTorch"));
  }
  return finding;
}

// Containers on one machine may rightly be one host to NCCL. Two machines never are.
void check_host_ids(const ClusterFacts& facts, Findings& findings) {
  const auto& [roster, views] = std::tie(facts.roster, facts.exam.nccl);
  std::map<std::string_view, Positions> hosts;
  for (Position i = 0; i < roster.size(); ++i) {
    if (!views[i].host_id.empty()) hosts[views[i].host_id].push_back(i);
  }
  for (const auto& [id, members] : hosts) {
    const auto nodes = names_at(roster, members);
    std::set<std::string> machines;
    std::map<std::string_view, std::string_view> gpu_at;
    bool has_two_gpus_in_a_slot = false;
    for (const auto i : members) {
      machines.insert(roster[i].host.resources.value_or(Resources{}).machine);
      for (const auto& gpu : roster[i].host.cuda.gpus)
        has_two_gpus_in_a_slot |= gpu_at.try_emplace(gpu.bus_id, gpu.uuid).first->second != gpu.uuid;
    }
    const bool are_apart = machines.size() > 1 || has_two_gpus_in_a_slot;
    const auto& settings = views[members.front()].settings;
    const bool by_setting = settings.has("NCCL_HOSTID");
    if (nodes.size() == 1 || (!are_apart && !by_setting)) continue;
    findings.push_back(
        {.code = Code::nccl_config,
         .severity = are_apart ? Severity::error : Severity::warning,
         .nodes = nodes,
         .summary = fmt::format("NCCL will mistake {} for a single host", host_list(nodes)),
         .evidence = {by_setting
                          ? "They all have " + settings.describe("NCCL_HOSTID")
                          : "They have the same hostname and boot id, as machines restored from one snapshot do"},
         .fix = {.text = "Give each its own NCCL_HOSTID, or leave that unset and give each its own hostname."},
         .symptom = R"("Duplicate GPU detected")"});
    for (const auto& node : nodes) findings.back().fix.change(node, "NCCL_HOSTID", node);
  }
}

}  // namespace

Findings nccl_library_findings(const ClusterFacts& facts) {
  if (facts.exam.nccl.empty()) return {};
  const bool has_nccl = uses_nccl(facts.roster);
  Findings findings;
  add_for_each_member(findings, facts.roster, [&](Position i) {
    // A PyTorch that can't use NCCL has a finding of its own.
    const bool can_use_it = facts.exam.torch.empty() || facts.roster[i].launch.python.empty() ||
                            contains(facts.exam.torch[i].backends, "nccl");
    return unloaded(facts.roster[i], facts.exam.nccl[i], has_nccl && can_use_it);
  });
  if (auto found = skew(facts, has_nccl)) findings.push_back(std::move(*found));
  if (has_nccl) check_host_ids(facts, findings);
  return findings;
}

}  // namespace ddpdoctor
