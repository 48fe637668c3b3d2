#include "diagnosis/rules.h"

#include "diagnosis/launch/rules.h"
#include "diagnosis/nccl/readiness.h"
#include "diagnosis/rendezvous/rules.h"
#include "predict/paths.h"
#include "predict/workarounds.h"

namespace ddpdoctor {

std::string gigabytes_text(Rate rate) { return fmt::format("{:.3g} GB/s", rate.gigabytes()); }

std::string gloo_proof(const GroupRun& run) {
  return fmt::format("broadcast and allreduce pass on {}", count_of(static_cast<std::size_t>(run.ranks), "rank"));
}

std::string store_proof(const Roster& roster, const StoreTrial& trial) {
  const auto nodes = node_names(roster).size();
  return fmt::format("{} the store on {}", nodes == 1 ? "this node reaches" : fmt::format("all {} nodes reach", nodes),
                     roster.at(trial.server).node);
}

std::optional<std::string> proof_of_launch(const ClusterFacts& facts) {
  const auto& exam = facts.exam;
  const auto works = [&](const std::optional<StoreTrial>& trial) { return trial && passed(facts.roster, *trial); };
  const bool store_works = facts.roster.front().launch.uses_tcp_store() ? works(exam.store) || works(exam.store_remedy)
                                                                        : file_store_findings(facts).empty();
  const bool some_absent = expected_count(facts.roster) && !has_quorum(facts.roster);
  if (!store_works || some_absent || !exam.gloo_passed()) return std::nullopt;
  return gloo_proof({.ranks = total_ranks(facts.roster)});
}

Changes settings_as_tried(const ClusterFacts& facts, Position member) {
  if (!proof_of_launch(facts)) return {};
  const auto& [roster, exam] = std::tie(facts.roster, facts.exam);
  const auto& [node, launch] = std::tie(roster[member].node, roster[member].launch);
  Changes tried{{launch.count.name, std::to_string(roster.size())}};
  if (launch.is_numbered()) tried[launch.index.name] = std::to_string(repaired_indexes(roster)[member]);
  if (!launch.init_method.empty()) tried["--init-method"] = launch.init_method;
  if (exam.published && passed(roster, *exam.published)) tried[launch.local_addr.name] = launch.local_addr.value;
  if (!exam.store) return tried;
  if (launch.host.name != launch.port.name) {
    tried[launch.host.name] = launch.host.value;
    tried[launch.port.name] = std::to_string(launch.port.value);
  } else {
    tried.try_emplace(launch.host.name, launch.master());
  }
  Fix remedy;
  change_to_working_master(remedy, facts, member);
  for (const auto& changes : {remedy.env[node], remedy.flags[node]}) {
    for (const auto& [setting, value] : changes) tried[setting] = value;
  }
  return tried;
}

std::string why_no_ranks(const ClusterFacts& facts, Backend backend, Tensors tensors, bool has_errors,
                         bool is_in_parts) {
  const auto& roster = facts.roster;
  if (roster.size() == 1 && !has_quorum(roster)) return "needs a peer";
  if (const auto name = untested_backend(roster); !name.empty()) return "the doctor can't test " + name;
  if (!is_in_parts && total_ranks(roster) > limits::ranks) return fmt::format("more than {} ranks", limits::ranks);
  const Survey* addresses = addresses_for(facts, backend);
  if (has_errors || addresses == nullptr || facts.exam.nccl.empty() ||
      std::ranges::any_of(addresses->plan, &std::vector<NetDevice>::empty)) {
    return "needs a working group";
  }
  if (tensors == Tensors::cuda && !NcclReadiness(facts).has_working_gpus(everyone(roster)))
    return "needs a working GPU for each rank";
  const bool was_too_large = total_ranks(roster) > limits::ranks;
  if (backend == Backend::nccl &&
      (was_too_large ? !std::ranges::all_of(facts.exam.nccl, &NcclView::version) : whole_nccl_trial(facts) == nullptr))
    return "needs a working NCCL";
  return is_too_slow(*addresses) ? "a path is too slow for it; raise --timeout" : "";
}

void change_master(Fix& fix, const Member& member, const std::string& new_host, Port port) {
  const auto& launch = member.launch;
  const auto& host = new_host.empty() ? launch.host.value : new_host;
  if (launch.host.name != launch.port.name) {
    if (host != launch.host.value) fix.change(member.node, launch.host.name, host);
    if (port != launch.port.value) fix.change(member.node, launch.port.name, std::to_string(port));
  } else if (host != launch.host.value || port != launch.port.value) {
    const auto query = launch.init_method.substr(std::min(launch.init_method.find('?'), launch.init_method.size()));
    const auto endpoint = host_and_port(host, port);
    fix.change(member.node, launch.host.name,
               launch.host.name == "--init-method" ? "tcp://" + endpoint + query : endpoint);
  }
}

void change_to_working_master(Fix& fix, const ClusterFacts& facts, Position member) {
  const auto& [trial, remedy] = std::tie(facts.exam.store, facts.exam.store_remedy);
  if (!trial || !remedy) return;
  if (remedy->port.port != trial->port.port || !arrived(facts.roster, *trial, member))
    change_master(fix, facts.roster[member], remedy->host, remedy->port.port);
}

std::string master_advice(const Member& member) {
  Strings choices;
  for (const auto& address : member.host.usable_addresses()) {
    choices.push_back(fmt::format("{} ({})", address.text(), member.host.interface_with(address)->name));
  }
  return fmt::format("The master address must be that of the node that runs rank 0. If that is {}, it has {}.",
                     member.node,
                     choices.empty() ? "only 127.0.0.1, which serves a job on one machine" : list_of(choices));
}

}  // namespace ddpdoctor
