#include "probes/nccl/nccl_probe.h"

#include <net/if.h>
#include <sys/utsname.h>

#include <filesystem>
#include <stdexcept>

#include "devices/nccl_library.h"
#include "predict/nccl_interfaces.h"
#include "probes/host/host.h"
#include "probes/host/installation.h"
#include "probes/nccl/debug_log.h"
#include "probes/nccl/settings.h"
#include "probes/network/lookup.h"
#include "system/containers.h"
#include "system/crypto.h"
#include "system/files.h"
#include "system/library.h"

namespace ddpdoctor {
namespace {

constexpr const char* soname = "libnccl.so.2";

// Where pip and conda put it.
std::string library_under(const std::filesystem::path& prefix) {
  Strings folders;
  for (const auto& packages : package_folders(prefix))
    append(folders, {packages / "nvidia/nccl/lib", packages / "torch/lib"});
  folders.push_back(prefix / "lib");
  for (const auto& folder : folders) {
    if (std::error_code ignored; std::filesystem::exists(folder + "/" + soname, ignored)) return folder + "/" + soname;
  }
  return "";
}

std::pair<NcclSource, std::string> locate(const Launch& launch, const TorchView& torch,
                                          const Environment& environment) {
  if (const auto& named = launch.nccl_library; !named.empty()) {
    std::error_code ignored;
    const auto path = std::filesystem::absolute(named, ignored);
    return {NcclSource::flag, std::filesystem::is_directory(path, ignored) ? path / soname : path};
  }
  if (SharedLibrary::is_loaded(soname)) return {NcclSource::preloaded, soname};
  if (!torch.nccl_path.empty()) return {NcclSource::python, torch.nccl_path};
  // An interpreter that was named need not belong to any of these.
  if (!launch.python.empty()) return {NcclSource::system, soname};
  for (const auto& prefix : Strings{own_torch_environment().value_or(""), value_of(environment, "VIRTUAL_ENV"),
                                    value_of(environment, "CONDA_PREFIX")}) {
    if (const auto path = prefix.empty() ? "" : library_under(prefix); !path.empty())
      return {NcclSource::environment, path};
  }
  return {NcclSource::system, soname};
}

// HOST:PORT or [ADDRESS%INTERFACE]:PORT.
std::optional<IpAddress> comm_id_address(const std::string& text) {
  if (text.size() < 2) return std::nullopt;
  if (!text.starts_with('[')) {
    const auto found = resolve(text.substr(0, text.find_first_of(":,"))).addresses;
    return found.empty() ? std::nullopt : std::optional(found.front());
  }
  const auto parts = split(text.substr(1, text.find(']') - 1), '%');
  auto address = IpAddress::parse(parts.front());
  if (address && parts.size() > 1) address->scope = ::if_nametoindex(parts[1].c_str());
  return contains(text, ']') ? address : std::nullopt;
}

std::string host_id(const NcclSettings& settings) {
  utsname names{};
  ::uname(&names);
  const auto own = names.nodename + read_file("/proc/sys/kernel/random/boot_id").value_or("");
  return sign("nccl host", settings.has("NCCL_HOSTID") ? settings.text("NCCL_HOSTID") : own)
      .substr(0, random_id_length);
}

std::unique_ptr<NcclLibrary> load(const std::string& path, NcclView& view) {
  try {
    auto library = load_nccl(path);
    view.path = library->path();
    view.version = library->version().code;
    return library;
  } catch (const std::runtime_error& error) {
    view.load_error = error.what();
  }
  if (view.source == NcclSource::system) {
    view.source = NcclSource::none;
    view.path.clear();
  }
  return nullptr;
}

void ask(NcclLibrary& library, const std::vector<ListedAddress>& listed, NcclView& view) {
  bool has_chosen = true;
  try {
    library.new_id();
  } catch (const NcclError&) {
    has_chosen = false;
  }
  const auto log = own_output();
  view.answer = bootstrap_in(log, listed);
  // A log in an unknown wording, or none, says nothing against the prediction.
  view.was_asked = view.answer || (!has_chosen && !warnings_in(log).empty());
}

void inspect(const Launch& launch, const TorchView& torch, const Changes& changes,
             const ChildTask<NcclView>::Report& report) {
  change_process_environment(changes);
  const auto environment = process_environment();
  capture_nccl_log();

  NcclView view;
  std::string path;
  std::tie(view.source, path) = locate(launch, torch, environment);
  view.path = path;
  report(view);
  const auto library = load(path, view);
  const bool is_built_in =
      torch.nccl_version != 0 && !is_one_of(view.source, {NcclSource::flag, NcclSource::preloaded, NcclSource::python});
  view.job_version = is_built_in || !library ? torch.nccl_version : view.version;
  report(view);

  read_nccl_settings(environment, view);
  view.host_id = host_id(view.settings);
  view.comm_id = comm_id_address(view.settings.text("NCCL_COMM_ID"));
  const auto listed = list_addresses();
  auto choice = choose_as_nccl(listed, view.settings, view.comm_id, {view.job_version});
  view.predicted = choice.bootstrap;
  view.sockets = std::move(choice.sockets);
  view.is_complete = true;
  report(view);

  if (!library || view.version != view.job_version) return;
  ask(*library, listed, view);
  report(view);
}

}  // namespace

NcclProbe::NcclProbe(EventLoop& loop, const Launch& launch, const TorchView& torch, const Changes& changes,
                     Duration limit, std::function<void(NcclView)> done)
    : ChildTask(
          loop, limit, [&](const auto& report) { inspect(launch, torch, changes, report); },
          [done = std::move(done)](ChildResult<NcclView> outcome) {
            if (outcome.value.version == 0 && outcome.value.load_error.empty() && !outcome.timed_out)
              outcome.value.load_error = outcome.trouble;
            done(std::move(outcome.value));
          }) {}

}  // namespace ddpdoctor
