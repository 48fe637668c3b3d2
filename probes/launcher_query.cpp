#include "probes/launcher_query.h"

#include "probes/lookup.h"
#include "system/command_output.h"
#include "system/containers.h"
#include "system/library.h"
#include "system/relay.h"

namespace ddpdoctor {
namespace {

// As in pmix_common.h, where they have not changed since PMIx 2.
struct PmixProcess {
  std::array<char, 256> job{};
  std::uint32_t rank = 0;
};
struct PmixValue {
  std::uint16_t type = 0;
  const char* text = nullptr;
};
constexpr std::uint16_t pmix_string = 3;

std::string ask_pmix() {
  const SharedLibrary library("libpmix.so.2");
  auto* const init = library.require<int(PmixProcess*, void*, std::size_t)>("PMIx_Init");
  auto* const get = library.require<int(const PmixProcess*, const char*, void*, std::size_t, PmixValue**)>("PMIx_Get");
  auto* const finalize = library.require<int(void*, std::size_t)>("PMIx_Finalize");
  PmixProcess process;
  if (init(&process, nullptr, 0) != 0) return "";
  process.rank = 0;
  PmixValue* value = nullptr;
  const bool has_name = get(&process, "pmix.hname", nullptr, 0, &value) == 0 && value->type == pmix_string;
  std::string name = has_name && value->text != nullptr ? value->text : "";
  finalize(nullptr, 0);  // or mpirun takes the rank's exit for a crash
  return name;
}

}  // namespace

std::string first_host_by_pmix(Instant deadline) {
  const auto ask = [](const auto& report) {
    try {
      report(ask_pmix());
    } catch (const LibraryError&) {
      report("");
    }
  };
  return relayed_by<std::string>(deadline, ask).value;
}

std::string address_of_slurm_node(const std::string& name, Instant deadline) {
  const auto halfway = deadline + (since(deadline) / 2);
  const auto lookup = relayed_by<Lookup>(halfway, [&](const auto& report) { report(resolve(name)); });
  if (!lookup.value.addresses.empty()) return name;
  constexpr std::string_view key = "NodeAddr=";
  const auto fields = words(output_of({"scontrol", "show", "node", name}, deadline));
  const auto* field = first_where(fields, [&](const std::string& each) { return each.starts_with(key); });
  return field != nullptr ? field->substr(key.size()) : "";
}

}  // namespace ddpdoctor
