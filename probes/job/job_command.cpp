#include "probes/job/job_command.h"

#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "probes/process/identity.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/json.h"
#include "system/process/child_task.h"

namespace ddpdoctor {
namespace {

struct Surroundings {
  std::string variables;  // as in /proc/PID/environ, in hexadecimal, since they need not be text
  std::string folder;
  std::string program;
  std::string python;
  std::string error;
  DDPDOCTOR_FIELDS(variables, folder, program, python, error)
};

}  // namespace

DDPDOCTOR_CODEC(Surroundings)

namespace {

// pip names the interpreter on a script's first line, unless its path is long or may move. Then it lies beside it.
std::string interpreter_of(const std::string& program, const Environment& environment, const std::string& folder) {
  const auto head = read_file(program, 4096).value_or("");
  for (const auto& word : head.starts_with("#!") ? words(split(head, '\n').front().substr(2)) : Strings{}) {
    if (word.substr(word.rfind('/') + 1).starts_with("python")) return find_program(word, environment, folder);
  }
  for (const auto& name : {parent_folder(link_target(program)) + "/python", std::string("python3")}) {
    if (auto found = find_program(name, environment, folder); !found.empty()) return found;
  }
  return "";
}

// uv would make one, even where it is told to install nothing.
bool lacks_its_venv(const Environment& environment) {
  std::error_code unknown;
  bool is_in_project = false;
  for (auto folder = std::filesystem::current_path(unknown); folder.has_relative_path();
       folder = folder.parent_path()) {
    is_in_project = is_in_project || std::filesystem::exists(folder / "pyproject.toml", unknown);
    const auto named = value_of(environment, "UV_PROJECT_ENVIRONMENT");
    if (is_in_project && std::filesystem::exists(folder / (named.empty() ? ".venv" : named), unknown)) return false;
  }
  return is_in_project;
}

void run_wrapper(const JobCommand& command, Instant deadline, Environment& environment, Surroundings& found) {
  if (command.installs_first && lacks_its_venv(environment)) {
    found.error = "uv has made no environment for this project yet";
    return;
  }
  const std::string marker = "\nddpdoctor-surroundings\n";
  auto line = command.wrapper;
  append(line, {"/bin/sh", "-c", R"(printf '\n%s-surroundings\n' ddpdoctor; /usr/bin/env -0)"});
  const auto output = output_of(line, deadline);
  const auto start = output.find(marker);
  if (start == std::string::npos) {
    const auto words = last_line(output).substr(0, 300);
    found.error = fmt::format("{} {}", shown(line.front()), words.empty() ? "can't be run" : "failed: " + words);
    return;
  }
  const auto block = output.substr(0, output.rfind('\0') + 1).substr(start + marker.size());
  found.variables = to_hex(block);
  environment = parse_environment(block);
  found.folder = value_of(environment, "PWD");
}

Surroundings look_around(const JobCommand& command, Instant deadline) {
  auto environment = process_environment();
  std::error_code unknown;
  Surroundings found{.folder = std::filesystem::current_path(unknown).string()};
  if (!command.wrapper.empty()) run_wrapper(command, deadline, environment, found);
  if (!found.error.empty()) return found;
  found.program = find_program(command.program, environment, found.folder);
  if (found.program.empty()) {
    found.error = fmt::format("{} is {}", shown(command.program),
                              contains(command.program, '/') ? "no program that can be run" : "not on the PATH");
    return found;
  }
  found.python = command.is_interpreter ? found.program : interpreter_of(found.program, environment, found.folder);
  if (found.python.empty()) found.error = fmt::format("the interpreter of {} is gone", shown(found.program));
  return found;
}

Strings take_on(const Environment& wanted) {
  const auto own = process_environment();
  Changes changes;
  for (const auto& [name, value] : own) {
    if (!wanted.contains(name) && !name.starts_with("DDPDOCTOR_")) changes[name] = std::nullopt;
  }
  for (const auto& [name, value] : wanted) {
    if (!own.contains(name) || own.at(name) != value) changes[name] = value;
  }
  change_process_environment(changes);
  Strings names;
  for (const auto& change : changes) names.push_back(change.first);
  return names;
}

}  // namespace

std::string find_program(const std::string& name, const Environment& environment, const std::string& folder) {
  const auto path = environment.contains("PATH") ? environment.at("PATH") : "/bin:/usr/bin";
  for (const auto& place : contains(name, '/') ? Strings{""} : split(path, ':')) {
    const auto file = std::filesystem::path(folder) / place / name;
    std::error_code unknown;
    if (::access(file.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(file, unknown)) return file.string();
  }
  return "";
}

Strings enter_surroundings(JobCommand& command, Instant deadline) {
  const auto [found, trouble, timed_out] =
      run_in_child<Surroundings>(deadline, [&](const auto& report) { report(look_around(command, deadline + 1s)); });
  std::error_code unknown;
  command.folder = found.folder.empty() ? std::filesystem::current_path(unknown).string() : found.folder;
  command.python = found.python;
  command.error = found.error;
  if (!found.program.empty()) command.program = found.program;
  return found.variables.empty() ? Strings{} : take_on(parse_environment(from_hex(found.variables).value_or("")));
}

}  // namespace ddpdoctor
