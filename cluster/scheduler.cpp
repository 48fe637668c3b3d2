#include "cluster/scheduler.h"

#include <utility>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/frame.h"
#include "system/host_ranges.h"

namespace ddpdoctor {
namespace {

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  std::string text(const std::string& name) const { return value_of(environment_, name); }

  std::optional<int> number(const std::string& name) const {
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

}  // namespace

Port port_for_job(std::string_view id) {
  return static_cast<Port>(15000 + (checksum_of(std::as_bytes(std::span(id))) % 10000));
}

std::optional<Placement> read_placement(const Environment& environment) {
  const Variables variables(environment);
  Placement placement;
  std::optional<int> local_size;
  std::string job;
  // Inside an allocation, Slurm's variables describe MPI's daemons, so MPI's own come first.
  if (variables.number("OMPI_COMM_WORLD_RANK")) {
    placement = {Starter::mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                 variables.number("OMPI_COMM_WORLD_LOCAL_RANK")};
    placement.first_host = first_open_mpi_host(variables);
    local_size = variables.number("OMPI_COMM_WORLD_LOCAL_SIZE");
    job = variables.text("PMIX_NAMESPACE");
  } else if (variables.number("PMI_RANK") && variables.number("MPI_LOCALRANKID")) {
    placement = {Starter::mpi, "PMI_RANK", "PMI_SIZE", variables.number("MPI_LOCALRANKID")};
    local_size = variables.number("MPI_LOCALNRANKS");
    job = variables.text("SLURM_JOB_ID");
  } else if (variables.number("SLURM_PROCID") && !environment.contains("SLURM_PTY_PORT")) {
    placement = {Starter::slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", variables.number("SLURM_LOCALID")};
    placement.node_list = variables.text("SLURM_STEP_NODELIST").substr(0, 16 * limits::setting_length);
    placement.first_host = first_of(placement.node_list);
    local_size =
        tasks_on_node(variables.text("SLURM_STEP_TASKS_PER_NODE"), variables.number("SLURM_NODEID").value_or(0));
    job = variables.text("SLURM_JOB_ID") + "." + variables.text("SLURM_STEP_ID");
  }
  const auto size = variables.number(placement.size_variable);
  if (size.value_or(0) < 2) return std::nullopt;
  placement.is_alone_on_node = local_size == 1;
  placement.is_on_one_node = local_size == size;
  placement.port = port_for_job(job);
  return placement;
}

}  // namespace ddpdoctor
