#include "probes/launch/launcher_query.h"

#include <pmix.h>
#include <unistd.h>

#include "probes/network/lookup.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/json.h"
#include "system/library.h"
#include "system/process/child.h"
#include "system/process/child_task.h"
#include "system/process/process_stat.h"

namespace ddpdoctor {

DDPDOCTOR_CODEC(PmixJob)

namespace {

// The launcher's daemon is among the doctor's ancestors, and has loaded the very library that matches its server. An
// MPI in a prefix of its own has one that the loader doesn't find, or finds another version of.
std::string pmix_of_ancestors(std::string pid) {
  constexpr int most_generations = 16;
  for (int generation = 0; generation < most_generations; ++generation) {
    for (const auto& line : split(read_file("/proc/" + pid + "/maps", 4 << 20).value_or(""), '\n')) {
      if (line.find("/libpmix.so.2") != std::string::npos) return line.substr(line.find('/'));
    }
    const auto stat = process_stat(pid);
    if (stat.size() < 2) break;
    pid = stat[1];
  }
  return "";
}

PmixJob query_pmix(const SharedLibrary& library) {
  auto* const init = library.require<decltype(PMIx_Init)>("PMIx_Init");
  auto* const get = library.require<decltype(PMIx_Get)>("PMIx_Get");
  auto* const finalize = library.require<decltype(PMIx_Finalize)>("PMIx_Finalize");
  pmix_proc_t process{};
  if (init(&process, nullptr, 0) != 0) return {};
  const auto look_up = [&](pmix_rank_t rank, const char* key, pmix_data_type_t type) -> const pmix_value_t* {
    process.rank = rank;
    pmix_value_t* value = nullptr;
    return get(&process, key, nullptr, 0, &value) == 0 && value->type == type ? value : nullptr;
  };
  const auto count = [&](const char* key) {
    const auto* value = look_up(PMIX_RANK_WILDCARD, key, PMIX_UINT32);
    return value != nullptr ? std::optional(static_cast<int>(value->data.uint32)) : std::nullopt;
  };
  const auto* name = look_up(0, PMIX_HOSTNAME, PMIX_STRING);
  PmixJob job{name != nullptr && name->data.string != nullptr ? name->data.string : "", count(PMIX_JOB_SIZE),
              count(PMIX_LOCAL_SIZE)};
  finalize(nullptr, 0);  // or mpirun takes the rank's exit for a crash
  return job;
}

}  // namespace

PmixJob ask_pmix(Instant deadline) {
  const auto ask = [parent = std::to_string(::getppid())](const auto& report) {
    for (const auto& name : {pmix_of_ancestors(parent), std::string("libpmix.so.2")}) {
      try {
        if (!name.empty()) return report(query_pmix(SharedLibrary(name)));
      } catch (const LibraryError&) {
        continue;  // a container doesn't have its host's
      }
    }
  };
  return run_in_child<PmixJob>(deadline, ask).value;
}

std::string address_of_slurm_node(const std::string& name, Instant deadline) {
  const auto halfway = deadline + (since(deadline) / 2);
  const auto lookup = run_in_child<Lookup>(halfway, [&](const auto& report) { report(resolve(name)); });
  if (!lookup.value.addresses.empty()) return name;
  constexpr std::string_view key = "NodeAddr=";
  const auto fields = words(output_of({"scontrol", "show", "node", name}, deadline));
  const auto* field = first_where(fields, [&](const std::string& each) { return each.starts_with(key); });
  return field != nullptr ? field->substr(key.size()) : "";
}

}  // namespace ddpdoctor
