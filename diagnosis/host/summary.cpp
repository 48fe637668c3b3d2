
#include "diagnosis/host/rules.h"

namespace ddpdoctor {

StageSummary host_stage(const ClusterFacts& facts) {
  std::optional<Bytes> shm;
  std::optional<std::uint64_t> memlock;
  std::optional<std::uint64_t> files;
  std::optional<int> cpus;
  for (const auto& member : facts.roster) {
    const auto& resources = member.host.resources;
    if (!resources) return not_needed("not looked at");
    keep_least(shm, std::optional(resources->shm_free.value_or(0)));
    keep_least(memlock, resources->memlock.soft);
    keep_least(files, resources->open_files.soft);
    keep_least(cpus, std::optional(member.host.cpus));
  }
  return {true,
          fmt::format("{}{}, {} open files, /dev/shm {}, memlock {}", facts.roster.size() > 1 ? "at least " : "",
                      count_of(static_cast<std::size_t>(*cpus), "CPU"), files ? std::to_string(*files) : "unlimited",
                      bytes_text(*shm), memlock ? bytes_text(*memlock) : "unlimited")};
}

}  // namespace ddpdoctor
