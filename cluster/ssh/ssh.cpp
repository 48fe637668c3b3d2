#include "cluster/ssh/ssh.h"

#include <fmt/format.h>

#include "cluster/ssh/remote.h"
#include "probes/host/installation.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view no_doctor_words = "ddpdoctor is not installed there";

// The last line with any of these, trimmed.
std::string line_with(const std::string& text, std::initializer_list<std::string_view> phrases) {
  std::string found;
  for (const auto& line : split(text, '\n')) {
    const auto has = [&](std::string_view phrase) { return line.find(phrase) != std::string::npos; };
    if (std::ranges::any_of(phrases, has)) found = trim(line);
  }
  return found;
}

}  // namespace

std::string installed_doctor_script() {
  return fmt::format(
      R"(for d in {} ddpdoctor; do command -v "$d" > /dev/null && exec "$d" {}; done; echo {} >&2; exit 127)",
      shell_word(own_program().string()), remote_flag, no_doctor_words);
}

Strings ssh_command(const ListedHost& host, const std::string& script, Duration patience) {
  const auto limit = std::chrono::ceil<std::chrono::seconds>(patience).count();
  Strings command{"ssh", "-T", "-x"};
  // The last two would take the place of our command, or fail where many sessions want one local port.
  for (const auto& option : Strings{"BatchMode=yes", fmt::format("ConnectTimeout={}", limit), "RemoteCommand=none",
                                    "ClearAllForwardings=yes"}) {
    append(command, {"-o", option});
  }
  if (host.ssh_port) append(command, {"-p", std::to_string(*host.ssh_port)});
  // The login shell may be any, and all of them read one line in single quotes alike.
  append(command, {"--", host.destination(), "exec sh -c " + shell_word(script)});
  return command;
}

Absentee absentee_from(const ListedHost& host, const std::string& complaints, const Exit& how) {
  constexpr std::size_t longest = 300;
  const auto because = [&](AbsenceReason why, const std::string& detail) {
    return Absentee{host.name, why, detail.empty() ? "ssh " + how.text : detail.substr(0, longest)};
  };
  // ssh keeps 255 for its own failures, and passes any other status on.
  if (how.status && !is_one_of(*how.status, {0, 255})) return because(AbsenceReason::no_doctor, last_line(complaints));
  if (const auto line = line_with(complaints, {"Host key verification failed"}); !line.empty()) {
    const auto changed = line_with(complaints, {"has changed and you have requested"});
    return because(AbsenceReason::host_key, changed.empty() ? line : changed);
  }
  if (const auto line = line_with(complaints, {"Permission denied (", "Too many authentication"}); !line.empty())
    return because(AbsenceReason::denied, line);
  const auto cause = line_with(complaints, {"ssh: ", "open failed"});
  return because(AbsenceReason::unreached, cause.empty() ? last_line(complaints) : cause);
}

bool was_turned_away(const std::string& complaints) {
  return !line_with(complaints, {"kex_exchange_identification", "Exceeded MaxStartups"}).empty() &&
         line_with(complaints, {"ssh: ", "open failed", "Host key", "Permission denied"}).empty();
}

}  // namespace ddpdoctor
