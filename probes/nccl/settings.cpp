#include "probes/nccl/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <fmt/format.h>

#include "system/containers.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t largest_file = 1 << 20;
constexpr std::size_t most_flaws = 16;
constexpr std::size_t longest_value = 1023;  // NCCL cuts off the rest

void note(NcclView& view, ConfFlaw flaw) {
  if (view.flaws.size() < most_flaws) view.flaws.push_back(std::move(flaw));
}

std::string users_file(const Environment& environment, NcclVersion version) {
  const std::string name = "/.nccl.conf";
  if (version.is_at_least(30)) return environment.contains("HOME") ? environment.at("HOME") + name : "";
  const passwd* user = ::getpwuid(::getuid());
  return user != nullptr ? user->pw_dir + name : "";
}

// Empty where NCCL reads the line as it was meant.
std::string_view flaw_of(std::string_view key, std::string_view name, std::string_view value) {
  if (key.starts_with("\xef\xbb\xbf")) return "is ignored, as the file starts with a byte-order mark";
  if (trim(key).starts_with("export")) return "is ignored, as NCCL doesn't understand \"export\"";
  if (key != name) return "is ignored, as there is something around its name";
  if (!value.empty() && contains(value.substr(0, value.size() - 1), '\r'))
    return "takes in the next lines, which end in CR alone";
  // A number is read as far as it goes.
  if (parse_integer(trim(value.substr(0, value.find('#'))))) return "";
  if (value.ends_with('\r')) return "gets the carriage return of a Windows line ending in its value";
  if (value.starts_with('"') || value.starts_with('\'')) return "keeps its quotes in its value";
  if (value.find(" #") != std::string_view::npos) return "keeps the comment in its value";
  return value != without_strays(value) ? "keeps the stray characters around its value" : "";
}

}  // namespace

void read_nccl_conf(const std::string& path, std::string_view text, NcclView& view) {
  if (contains(text, '\0')) note(view, {path, 0, "", "is not plain text (UTF-16, perhaps), so NCCL can't read it"});
  int number = 0;
  for (const auto& whole : split(text, '\n')) {
    ++number;
    auto line = std::string_view(whole).substr(0, whole.find('\0'));
    if (line.ends_with('\r') && NcclVersion{view.job_version}.is_at_least(30)) line.remove_suffix(1);
    const auto equals = line.find('=');
    const auto key = line.substr(0, equals);
    const auto name_at = key.find("NCCL_");
    if (name_at == std::string_view::npos) continue;
    const auto name = without_strays(key.substr(name_at, key.find_first_of(" \t:", name_at) - name_at)).substr(0, 64);
    if (contains(key.substr(0, name_at), '\r'))
      note(view, {path, number, name, "is ignored, as the lines end in CR alone"});
    if (contains(key.substr(0, name_at), '#') || contains(key.substr(0, name_at), '\r')) continue;
    if (equals == std::string_view::npos) {
      note(view, {path, number, name, "is ignored, as it has no \"=\""});
      continue;
    }
    const auto value = line.substr(equals + 1, longest_value);
    // Where an earlier setting wins, this line does no harm.
    if (view.settings.has(name)) continue;
    if (const auto flaw = flaw_of(key, name, value); !flaw.empty()) note(view, {path, number, name, std::string(flaw)});
    if (key == name && contains(nccl_variables(), name))
      view.settings.values[name] = {std::string(value), path, number};
  }
}

void read_nccl_settings(const Environment& environment, NcclView& view) {
  for (const auto& name : nccl_variables()) {
    if (environment.contains(name)) view.settings.values[name] = {environment.at(name)};
  }
  const auto named = value_of(environment, "NCCL_CONF_FILE");
  const NcclVersion version{view.job_version};
  const bool is_heeded = !named.empty() && version.is_at_least(23);
  if (!named.empty() && !is_heeded) {
    note(view, {named, 0, "", fmt::format("is ignored, as NCCL {} doesn't know NCCL_CONF_FILE", version.text())});
  }
  const auto own = is_heeded ? named : users_file(environment, version);
  for (const std::string& path : {own, std::string("/etc/nccl.conf")}) {
    const auto text = read_file(path, largest_file);
    if (text) read_nccl_conf(path, *text, view);
    if (!text && is_heeded && path == named) note(view, {path, 0, "", "is named by NCCL_CONF_FILE, but can't be read"});
  }
}

}  // namespace ddpdoctor
