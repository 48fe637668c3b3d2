#include "diagnosis/job/rules.h"
#include "facts/launch/task_launchers.h"

namespace ddpdoctor {
namespace {

// Whether naming one interface on all nodes gives just the addresses of the remedy.
bool has_one_interface(const ClusterFacts& facts, const std::string& variable) {
  const auto& exam = facts.exam;
  const auto plan = variable.starts_with("GLOO") ? exam.address_remedy.value_or(AddressTrial{}).survey.plan
                                                 : exam.nccl_remedy.value_or(NcclRemedy{}).plan;
  const auto differs = [&](Position i) {
    return !std::ranges::equal(plan[i], plan.front(), [&](const NetDevice& own, const NetDevice& first) {
      const Interface* named = facts.roster[i].host.interface_named(first.interface);
      return named != nullptr && !named->addresses.empty() && named->addresses.front().address == own.address;
    });
  };
  return !plan.empty() && positions_where(facts.roster, differs).empty();
}

// Nothing where nodes need different values.
std::optional<Changes> changes_for_all(const ClusterFacts& facts, const Fix& fix) {
  Changes shared;
  for (const auto& [node, changes] : fix.env) {
    for (const auto& [name, value] : changes) {
      const bool is_local = value && name.ends_with("_SOCKET_IFNAME") && !has_one_interface(facts, name);
      if (is_local || shared.try_emplace(name, value).first->second != value) return std::nullopt;
    }
  }
  return shared;
}

void word_for_deepspeed(const ClusterFacts& facts, Fix& fix) {
  const auto& file = facts.launch().settings_file;
  const auto shared = changes_for_all(facts, fix);
  if (!shared) {
    fix.text += fmt::format(
        " DeepSpeed gives all nodes the same variables, and these differ: keep them out of {}, and pass the full path "
        "of the script that --emit-env writes as --venv_script.",
        file);
    return;
  }
  for (const auto& node : node_names(facts.roster)) {
    for (const auto& [name, value] : *shared) {
      const bool is_as_tried = fix.env[node].contains(name) || (value && name.ends_with("_SOCKET_IFNAME"));
      is_as_tried ? void(fix.env[node][name] = value) : fix.change(node, name, value);
    }
  }
  if (facts.launch().tool == Tool::accelerate) {
    fix.text += " Export it where you run accelerate, which passes it on to all nodes.";
    return;
  }
  fix.env_file = file;
  fix.text += " DeepSpeed passes only a few exported variables to its ranks, but it passes every line of this file.";
}

// accelerate's flags win over the keys of the same names.
void word_for_accelerate(const std::string& file, Fix& fix) {
  Strings keys;
  for (const auto& [node, changes] : fix.flags) {
    for (const auto& change : changes) add_unique(keys, change.first.substr(2));
  }
  if (contains(keys, "machine_rank")) {
    fix.text +=
        fmt::format(" Nodes that share {} all get its machine_rank, so pass the flag, which overrides the file.", file);
  } else if (!keys.empty()) {
    fix.text += fmt::format(" Where the command lacks the flag, {} in {} does the same.", list_of(keys), file);
  }
}

void word_for_wrapper(const Roster& roster, Fix& fix) {
  Strings names;
  for (const auto& member : roster) {
    for (const auto& name : member.launch.set_by_command) {
      if (fix.env.contains(member.node) && fix.env.at(member.node).contains(name)) add_unique(names, name);
    }
  }
  if (!names.empty())
    fix.text +=
        fmt::format(" The command itself sets {}, so an export has no effect: change it there.", list_of(names));
}

void word_for_starter(const Launch& launch, Fix& fix) {
  const auto* how = launch.task_launcher == open_mpi_name
                        ? " An export doesn't reach mpirun's remote ranks, so pass the variable with -x."
                    : launch.started_by == StartedBy::slurm ? " srun hands one environment to all nodes."
                                                            : "";
  fix.text += fmt::format("{} Where nodes differ, source the --emit-env script on each before the job.", how);
}

}  // namespace

void word_for_launcher(const ClusterFacts& facts, Findings& findings) {
  const auto& launch = facts.launch();
  for (auto& finding : findings) {
    auto& fix = finding.fix;
    if (launch.tool == Tool::accelerate && !launch.is_fanned_out() && !launch.settings_file.empty())
      word_for_accelerate(launch.settings_file, fix);
    if (fix.env.empty()) continue;
    if (launch.is_fanned_out()) {
      word_for_deepspeed(facts, fix);
      continue;
    }
    word_for_wrapper(facts.roster, fix);
    if (launch.started_by != StartedBy::user) word_for_starter(launch, fix);
  }
}

}  // namespace ddpdoctor
