

#include "diagnosis/gpu/rules.h"
#include "diagnosis/nccl/rules.h"
#include "diagnosis/ranks/rules.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

bool mentions(const GroupRun& run, std::string_view words) {
  return std::ranges::any_of(run.failures,
                             [&](const RankFailure& each) { return words_of(each).find(words) != std::string::npos; });
}

// What it means where a workaround makes NCCL pass.
struct Meaning {
  std::vector<Code> explained_by;  // the findings of other probes that would account for it, the likeliest first
  std::string_view switched_off;   // empty where the workaround is a cure, and those findings have it already
  Finding otherwise;
};

bool gave_wrong_values(const GroupRun& run) {
  return std::ranges::count(run.failures, RankFault::wrong_value, &RankFailure::fault) > 0;
}

std::string peer_access_advice_for_nics(const Member& member) {
  const auto cause = what_hinders_peers(member);
  return !cause.empty() ? cause : "Ask the administrator to look at ACS, the IOMMU and nvidia_peermem on the nodes.";
}

Meaning meaning_of(const ClusterFacts& facts, Workaround workaround, const NcclTrial& trial) {
  using enum Code;
  const auto& failed = trial.run;
  switch (workaround) {
    case Workaround::interfaces:
      return {{interface_not_found, loopback_address, unreachable_address, address_family_mismatch, port_blocked,
               mtu_black_hole, data_corruption}};
    case Workaround::gid:
      return {{rdma_path}};
    case Workaround::p2p:
    case Workaround::pcie_p2p:
      return {{gpu_peer_access},
              workaround == Workaround::p2p ? "direct copies between GPUs" : "direct copies over PCIe",
              {.code = gpu_peer_access,
               .summary = "NCCL fails with direct copies between GPUs, and passes without them",
               .fix = {.text = peer_access_advice(facts, trial.members.front())}}};
    case Workaround::shm:
      return {
          {shm_too_small},
          "shared memory",
          {.code = gave_wrong_values(failed)      ? data_corruption
                   : mentions(failed, "/dev/shm") ? shm_too_small
                                                  : collective_failed,
           .summary = "NCCL fails with shared memory between local ranks, and passes without it",
           .fix = {.text = "Make sure that /dev/shm is large and can be written, and try NCCL_CUMEM_HOST_ENABLE=0."}}};
    case Workaround::nvls:
      return {{},
              "reductions in the NVSwitches",
              {.code = fabric_manager,
               .summary = "NCCL fails with NVLS, and passes without it",
               .fix = {.text = std::string(nvls_advice)},
               .symptom = ""}};
    case Workaround::gpudirect:
      return {{},
              "GPUDirect",
              {.code = rdma_path,
               .summary = "NCCL fails with GPUDirect RDMA, and passes through the host's memory",
               .fix = {.text = peer_access_advice_for_nics(facts.roster[trial.members.front()])}}};
    case Workaround::ib:
      break;
  }
  return {{memlock_limit, rdma_path, rdma_mtu, rdma_unused, data_corruption},
          "RDMA",
          {.code = rdma_path,
           .summary = "NCCL fails over RDMA, and passes without it",
           .fix = {.text = "Try NCCL_IB_HCA with only the fabric's ports."}}};
}

class RunRules {
 public:
  RunRules(const ClusterFacts& facts, Findings& findings) : facts_(facts), roster_(facts.roster), findings_(findings) {}

  void judge(const NcclTrial& trial) {
    nodes_ = names_at(roster_, trial.members);
    if (!trial.has_passed()) return add(failure(trial));
    for (const auto workaround : trial.assumed) credit_assumed(trial, workaround);
    if (trial.cured) trial.was_passing_fault ? add(passing_fault(trial)) : credit_cure(trial);
    if (nodes_.size() > 1) temper(trial);
  }

 private:
  // A group of several nodes fails as one, so only a rank's own fault names a node.
  void add(Finding finding) {
    if (nodes_.size() == 1) finding.nodes = nodes_;
    finding.stage = Stage::nccl;
    add_or_join(findings_, std::move(finding));
  }

  Strings evidence_of(const GroupRun& run) const {
    return rank_failure_findings(roster_, run.failures, Backend::nccl).front().evidence;
  }

  Finding failure(const NcclTrial& trial) const {
    auto finding = rank_failure_findings(roster_, trial.run.failures, Backend::nccl).front();
    Strings settings;
    for (const auto workaround : trial.retried) {
      for (const auto& [name, value] : changes_for(facts_, workaround, trial.members.front()))
        add_unique(settings, name);
    }
    if (!settings.empty() && !trial.cured)
      finding.evidence.insert(finding.evidence.begin(),
                              "It failed too with each of these set in turn: " + join(settings, ", "));
    return finding;
  }

  Finding passing_fault(const NcclTrial& trial) const {
    auto finding = rank_failure_findings(roster_, trial.run.failures, Backend::nccl).front();
    const bool is_damage = finding.code == Code::data_corruption;
    finding.severity = is_damage ? Severity::error : Severity::warning;
    finding.summary =
        fmt::format("NCCL {} once, and passed when it was run again", is_damage ? "gave wrong values" : "failed");
    if (!is_damage)
      finding.fix.text =
          "A first start can be slow. If this recurs with a longer --timeout, the fault is intermittent.";
    return finding;
  }

  bool accounts_for(const Finding& known, Workaround workaround) const {
    const bool is_of_nccl =
        known.stage >= Stage::host && (known.stage == Stage::nccl) == (workaround == Workaround::interfaces);
    return is_of_nccl && std::ranges::find_first_of(known.nodes, nodes_) != known.nodes.end();
  }

  void credit_assumed(const NcclTrial& trial, Workaround workaround) {
    if (was_seen_in_use(workaround, trial.outcome())) return;
    const auto meaning = meaning_of(facts_, workaround, trial);
    for (auto& known : findings_) {
      if (known.is_error() && contains(meaning.explained_by, known.code) && accounts_for(known, workaround)) {
        add_workaround(known, trial, workaround, meaning.switched_off);
      }
    }
  }

  void credit_cure(const NcclTrial& trial) {
    const auto workaround = trial.retried.back();
    auto meaning = meaning_of(facts_, workaround, trial);
    // A limit or a size stops a transfer, and never changes one.
    if (gave_wrong_values(trial.run))
      std::erase_if(meaning.explained_by,
                    [](Code code) { return !is_one_of(code, {Code::data_corruption, Code::gpu_peer_access}); });
    for (const auto code : meaning.explained_by) {
      auto* known = first_where(
          findings_, [&](const Finding& each) { return each.code == code && accounts_for(each, workaround); });
      if (known == nullptr) continue;
      auto proven = take_own_part(*known);
      proven.severity = Severity::error;
      proven.evidence.push_back(evidence_of(trial.run).front());
      add_workaround(proven, trial, workaround, meaning.switched_off);
      return add_or_join(findings_, std::move(proven));
    }
    if (meaning.switched_off.empty()) return add(failure(trial));
    meaning.otherwise.stage = Stage::nccl;
    meaning.otherwise.evidence = evidence_of(trial.run);
    add_workaround(meaning.otherwise, trial, workaround, meaning.switched_off);
    add(std::move(meaning.otherwise));
  }

  // Other nodes that have the same warning were not shown to fail, and keep it.
  Finding take_own_part(Finding& known) {
    auto own = known;
    std::erase_if(own.nodes, [&](const std::string& node) { return !contains(nodes_, node); });
    std::erase_if(known.nodes, [&](const std::string& node) { return contains(nodes_, node); });
    if (known.nodes.empty()) {
      findings_.erase(findings_.begin() + (&known - findings_.data()));
      return own;
    }
    const auto keep_own_evidence = [](Finding& finding) {
      std::erase_if(finding.evidence, [&](const std::string& line) {
        const auto has_it = [&](const auto& entry) { return contains(entry.second, line); };
        const auto is_named = [&](const auto& entry) { return has_it(entry) && contains(finding.nodes, entry.first); };
        return std::ranges::any_of(finding.evidence_by_node, has_it) &&
               std::ranges::none_of(finding.evidence_by_node, is_named);
      });
    };
    keep_own_evidence(own);
    keep_own_evidence(known);
    return own;
  }

  void add_workaround(Finding& finding, const NcclTrial& trial, Workaround workaround,
                      std::string_view switched_off) const {
    if (!finding.trips(Stage::nccl)) finding.later_stages.push_back(Stage::nccl);
    auto& fix = finding.fix;
    // A node by itself proves nothing about the ways between nodes.
    if (switched_off.empty() && trial.members.size() < roster_.size()) return;
    if (!switched_off.empty() && !contains(finding.workarounds, workaround))
      fix.text +=
          fmt::format(" The setting below is only a workaround: it switches off {}, which is slower.", switched_off);
    add_unique(finding.workarounds, workaround);
    for (const auto i : trial.members) fix.change_all(roster_[i].node, changes_for(facts_, workaround, i));
    const auto* whole = whole_nccl_trial(facts_);
    fix.mark_tried(nccl_proof(whole != nullptr && whole->has_passed() ? whole->outcome() : trial.outcome()));
  }

  // What a real run got past is not as bad as its probe feared.
  void temper(const NcclTrial& trial) {
    const auto workarounds = trial.workarounds();
    for (auto& known : findings_) {
      if (known.code == Code::memlock_limit && !contains(workarounds, Workaround::ib))
        known.severity = Severity::warning;
    }
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  Findings& findings_;
  Strings nodes_;  // of the trial in hand
};

}  // namespace

std::string nccl_proof(const GroupRun& run) {
  return fmt::format("NCCL passes on {}{}", count_of(static_cast<std::size_t>(run.ranks), "rank"),
                     run.transports.empty() ? "" : " via " + list_of(run.transports));
}

void add_nccl_outcome(const ClusterFacts& facts, Findings& findings) {
  RunRules rules(facts, findings);
  for (const auto& trial : facts.devices.nccl_nodes) rules.judge(trial);
  if (facts.devices.nccl_group) rules.judge(*facts.devices.nccl_group);
}

}  // namespace ddpdoctor
