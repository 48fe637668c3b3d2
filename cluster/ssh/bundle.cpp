
#include <link.h>
#include <sys/utsname.h>

#include <fmt/format.h>

#include "cluster/ssh/remote.h"
#include "cluster/ssh/ssh.h"
#include "probes/host/installation.h"
#include "system/files.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

Strings loaded_libraries() {
  Strings paths;
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    const std::string_view path = library->dlpi_name;
    if (contains(path, '/')) static_cast<Strings*>(found)->emplace_back(path);
    return 0;
  };
  ::dl_iterate_phdr(note, &paths);
  return paths;
}

// Read before main(). What is loaded later, such as the C library's modules for names, belongs to this host alone.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Strings linked_libraries = loaded_libraries();

bool starts_with_any(std::string_view name, std::string_view prefixes) {
  return std::ranges::any_of(words(prefixes), [&](const std::string& prefix) { return name.starts_with(prefix); });
}

// Spares are for hosts that can't do without. libibverbs must match the host's providers. Our C++ runtime needs a newer
// C library than the program does, and may be too old for the host's NCCL.
std::string folder_for(std::string_view library) {
  if (starts_with_any(library, "libibverbs. libnl-")) return "verbs/";
  return starts_with_any(library, "libstdc++. libgcc_s.") ? "cxx/" : "";
}

}  // namespace

Bundle own_bundle() {
  constexpr std::size_t largest_file = 1U << 30U;
  std::string bytes;
  std::string unpacking;
  const auto add = [&](const std::string& path, const std::string& name) {
    const auto content = read_file(path, largest_file);
    if (!content) throw UsageError(fmt::format("--copy: {} can't be read", shown(path)));
    unpacking += fmt::format(R"(tail -c +{} "$d/all" | head -c {} > "$d"/{}; )", bytes.size() + 1, content->size(),
                             shell_word(name));
    bytes += *content;
  };
  add("/proc/self/exe", "ddpdoctor");
  for (const auto& path : linked_libraries) {
    const auto name = path.substr(path.rfind('/') + 1);
    // The C library must match the host's loader.
    if (starts_with_any(name, "ld- ld64. libc. libm. libdl. libpthread. librt.")) continue;
    add(path, folder_for(name) + name);
  }
  if (const auto py_spy = own_py_spy()) add(*py_spy, "py-spy");
  utsname own{};
  ::uname(&own);
  auto script = fmt::format(
      R"sh([ "$(uname -m)" = {4} ] || {{ echo "this host is $(uname -m), and --copy sends a program for {4}" >&2; exit 126; }}; )sh"
      R"sh(umask 077; d=$(mktemp -d "${{TMPDIR:-/tmp}}/ddpdoctor.XXXXXXXX") || exit 126; )sh"
      R"sh(tidy() {{ rm -rf "$d"; }}; trap tidy EXIT; trap exit HUP INT TERM PIPE; mkdir "$d/verbs" "$d/cxx"; )sh"
      R"sh(head -c {0} > "$d/all"; [ "$(wc -c < "$d/all")" -eq {0} ] || exit 126; )sh"
      R"sh({1}rm "$d/all"; chmod u+x "$d"/*; )sh"
      R"sh(run() {{ {2}="$LD_LIBRARY_PATH" LD_LIBRARY_PATH="$p${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" "$d/ddpdoctor" "$1"; }}; )sh"
      R"sh(for p in "$d" "$d:$d/verbs" "$d:$d/cxx" "$d:$d/verbs:$d/cxx"; do )sh"
      R"sh(run --version > /dev/null 2>&1 && break; done; run {3})sh",
      bytes.size(), unpacking, own_library_path, remote_flag, shell_word(own.machine));
  return {std::make_shared<const std::string>(std::move(bytes)), std::move(script)};
}

}  // namespace ddpdoctor
