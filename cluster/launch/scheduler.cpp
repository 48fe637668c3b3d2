#include "cluster/launch/scheduler.h"

#include <utility>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/network/frame.h"
#include "system/text/host_ranges.h"

namespace ddpdoctor {
namespace {

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  std::string text(std::string_view name) const { return value_of(environment_, std::string(name)); }

  std::optional<int> number(std::string_view name) const {
    const auto value = parse_integer(text(name));
    return value && std::in_range<int>(*value) ? std::optional(static_cast<int>(*value)) : std::nullopt;
  }

 private:
  const Environment& environment_;
};

// Open MPI 4 lists its daemons' nodes as "login,n[2:8-10]@0(4)", where 2 is the number of digits.
Strings open_mpi_nodes(std::string_view regex) {
  std::string ranges;
  std::size_t digits = 0;
  for (regex = regex.substr(0, regex.find('@')); !regex.empty();) {
    const bool is_number = all_digits(regex.substr(0, 1));
    const auto length = is_number ? std::min(regex.find_first_not_of("0123456789"), regex.size()) : 1;
    const auto piece = regex.substr(0, length);
    regex.remove_prefix(length);
    if (ranges.ends_with('[') && regex.starts_with(':')) {
      digits = static_cast<std::size_t>(std::clamp<std::int64_t>(parse_integer(piece).value_or(0), 0, 20));
      regex.remove_prefix(1);
      continue;
    }
    if (piece == "]") digits = 0;
    ranges += fmt::format("{:0>{}}", piece, is_number ? std::max<std::size_t>(digits, 1) : 1);
  }
  return expand_ranges(ranges, limits::members + 1).names;
}

std::string first_open_mpi_host(const Variables& variables) {
  const auto nodes = open_mpi_nodes(variables.text("OMPI_MCA_orte_node_regex"));
  // Where some hold no rank, such as the one that runs mpirun, there is no telling which.
  return !nodes.empty() && variables.number("OMPI_MCA_orte_num_nodes") == std::ssize(nodes) ? nodes.front() : "";
}

std::string first_of(const std::string& node_list) {
  const auto nodes = expand_ranges(node_list, limits::members).names;
  return nodes.empty() ? "" : nodes.front();
}

// Slurm writes the tasks of each node as "2(x3),1".
std::optional<int> tasks_on_node(const std::string& counts, int node) {
  std::int64_t nodes = 0;
  for (const auto& entry : split(counts, ',')) {
    const auto parts = split(entry, 'x');
    const auto repeats = parts.size() == 1 ? 1 : parse_integer(parts[1].substr(0, parts[1].find(')'))).value_or(0);
    nodes += std::clamp<std::int64_t>(repeats, 0, limits::members);
    const auto tasks = parse_integer(entry.substr(0, entry.find('(')));
    if (node < nodes && tasks && std::in_range<int>(*tasks)) return static_cast<int>(*tasks);
  }
  return std::nullopt;
}

// A batch script has SLURM_PROCID too, and so has whatever another launcher starts inside a step.
bool is_slurm_step(const Variables& variables) {
  const auto tasks = variables.number("SLURM_STEP_NUM_TASKS");
  if (!tasks) return variables.number("SLURM_STEP_ID") >= 0 || variables.number("SLURM_PROCID") > 0;
  return variables.number("PMI_SIZE").value_or(*tasks) == *tasks;
}

bool has_started_this(const TaskLauncher& launcher, const Variables& variables) {
  if (!variables.number(launcher.rank) || (!launcher.mark.empty() && !variables.number(launcher.mark))) return false;
  return launcher.name != slurm_name || is_slurm_step(variables);
}

void read_slurm_step(const Variables& variables, Placement& placement) {
  placement.started_by = StartedBy::slurm;
  if (!placement.size) placement.size = variables.number("SLURM_NTASKS");
  placement.node_list = variables.text("SLURM_STEP_NODELIST").substr(0, 16 * limits::setting_length);
  placement.first_host = first_of(placement.node_list);
  placement.local_size =
      tasks_on_node(variables.text("SLURM_STEP_TASKS_PER_NODE"), variables.number("SLURM_NODEID").value_or(0));
}

}  // namespace

Port port_for_job(std::string_view id) {
  return static_cast<Port>(15000 + (checksum_of(std::as_bytes(std::span(id))) % 10000));
}

std::optional<Placement> read_placement(const Environment& environment) {
  const Variables variables(environment);
  const auto launchers = task_launchers();
  const auto* launcher =
      first_where(launchers, [&](const TaskLauncher& each) { return has_started_this(each, variables); });
  if (launcher == nullptr) return std::nullopt;
  Strings job;
  for (const auto& name : words(launcher->job)) job.push_back(variables.text(name));
  Placement placement{.started_by = StartedBy::mpi,
                      .launcher = *launcher,
                      .rank = variables.number(launcher->rank).value_or(0),
                      .size = variables.number(launcher->size),
                      .local_rank = variables.number(launcher->local_rank),
                      .local_size = variables.number(launcher->local_size),
                      .port = port_for_job(join(job, "."))};
  if (launcher->name == open_mpi_name) placement.first_host = first_open_mpi_host(variables);
  if (launcher->name == slurm_name) {
    if (environment.contains("SLURM_PTY_PORT")) return std::nullopt;
    read_slurm_step(variables, placement);
  }
  return placement.size && *placement.size < 2 ? std::nullopt : std::optional(placement);
}

}  // namespace ddpdoctor
