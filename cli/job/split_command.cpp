#include <fmt/format.h>

#include "cli/job/job.h"
#include "cli/launcher_as_script.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

using Rest = std::span<const std::string>;

// A program that only gives the next its variables and its folder.
struct Wrapper {
  std::string_view programs;
  std::string_view subcommand;
  std::string_view with_values;
  std::string_view refused;  // with which it would install something, or take the command in another way
};

constexpr auto wrappers = std::to_array<Wrapper>({
    {"env", "", "-u --unset -C --chdir", "-S --split-string -0 --null"},
    {"conda mamba micromamba", "run", "-n --name -p --prefix --cwd -r --root-prefix -e --env -a --attach --label",
     "-d --detach"},
    {"uv", "run",
     "--extra --no-extra --group --no-group --only-group --env-file --package --index --default-index -i --index-url "
     "--extra-index-url -f --find-links --index-strategy --resolution --prerelease --exclude-newer --link-mode -C "
     "--config-setting --cache-dir -p --python --color --directory --project --config-file",
     "-w --with --with-editable --with-requirements --isolated -s --script"},
});

bool is_assignment(const std::string& word) {
  const auto name = word.substr(0, word.find('='));
  const auto is_of_a_name = [](char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; };
  return !name.empty() && name.size() < word.size() && std::ranges::all_of(name, is_of_a_name);
}

// Moves its words from the line to the command. False where the line starts with none.
bool take_wrapper(Rest& line, JobCommand& command) {
  if (line.empty()) return false;
  const auto name = is_assignment(line.front()) ? "env" : program_name(line.front());
  const auto* wrapper =
      first_where(wrappers, [&](const Wrapper& each) { return contains(words(each.programs), name); });
  if (wrapper == nullptr) return false;
  Strings own{is_assignment(line.front()) ? "env" : line.front()};
  auto rest = line.subspan(is_assignment(line.front()) ? 0 : 1);
  const auto take = [&] {
    own.push_back(rest.front());
    rest = rest.subspan(1);
  };
  const auto take_flags = [&] {
    while (!rest.empty() && rest.front() != "-m" &&
           (rest.front().starts_with('-') || (name == "env" && is_assignment(rest.front())))) {
      const auto flag = rest.front().substr(0, rest.front().find('='));
      if (contains(words(wrapper->refused), flag)) {
        throw UsageError(
            fmt::format("the doctor can't follow {0}'s {1}. Run: {0} ... ddpdoctor check LAUNCHER ...", name, flag));
      }
      if (contains(words(wrapper->with_values), rest.front()) && rest.size() > 1) take();
      take();
    }
  };
  take_flags();
  if (!wrapper->subcommand.empty()) {
    if (rest.empty() || rest.front() != wrapper->subcommand) return false;
    take();
    const auto after = std::ssize(own);
    take_flags();
    for (const std::string flag : {"--no-sync", "--offline"}) {
      if (name != "uv" || contains(own, flag)) continue;
      own.insert(own.begin() + after, flag);
      command.installs_first = command.installs_first || flag == "--no-sync";
    }
  }
  append(command.wrapper, std::move(own));
  line = rest;
  return true;
}

// Leaves the script or "-m" first on the line.
void take_python_flags(Strings& line, JobCommand& command) {
  while (!line.empty() && line.front().starts_with('-') && line.front() != "-m") {
    const auto word = line.front();
    line.erase(line.begin());
    if (word == "--") return;
    // As in -um torch.distributed.run, or -Wignore.
    const auto special = word.starts_with("--") ? std::string::npos : word.find_first_of("cmWX");
    if (word == "-" || (special != std::string::npos && word[special] == 'c'))
      throw UsageError("the doctor can't read a program that Python takes from -c or its input; name a script");
    if (special == std::string::npos || word[special] != 'm') {
      command.python_flags.push_back(word);
      if (line.empty() || (special + 1 != word.size() && word != "--check-hash-based-pycs")) continue;
      command.python_flags.push_back(line.front());
      line.erase(line.begin());
      continue;
    }
    if (special > 1) command.python_flags.push_back(word.substr(0, special));
    if (special + 1 < word.size()) line.insert(line.begin(), word.substr(special + 1));
    line.insert(line.begin(), "-m");
  }
}

// By the name of its program or module. None for one that the doctor can't read.
Tool tool_named(const std::string& word) {
  const auto name = program_name(word);
  if (is_torchrun_word(word)) return Tool::torchrun;
  if (contains(words("accelerate accelerate-launch accelerate.commands.launch accelerate.commands.accelerate_cli"),
               name))
    return Tool::accelerate;
  return contains(words("deepspeed deepspeed.pt ds deepspeed.launcher.runner"), name) ? Tool::deepspeed : Tool::none;
}

}  // namespace

std::optional<JobCommand> split_command(const Strings& line) {
  JobCommand command;
  Rest wrapped(line);
  while (take_wrapper(wrapped, command)) {
  }
  Strings rest(wrapped.begin(), wrapped.end());
  if (rest.empty() || contains(program_name(rest.front()), ' ')) return std::nullopt;
  const bool is_under_uv =
      std::ranges::any_of(command.wrapper, [](const auto& word) { return program_name(word) == "uv"; });
  if (is_under_uv && (rest.front() == "-m" || is_python_file(rest.front()))) rest.insert(rest.begin(), "python");
  command.program = rest.front();
  command.is_interpreter = is_interpreter(command.program);
  rest.erase(rest.begin());
  auto name = command.program;
  if (command.is_interpreter) {
    take_python_flags(rest, command);
    const auto length = !rest.empty() && rest.front() == "-m" ? 2 : 1;
    if (std::ssize(rest) < length) throw UsageError("the python command names no script");
    command.launcher.assign(rest.begin(), rest.begin() + length);
    rest.erase(rest.begin(), rest.begin() + length);
    name = command.launcher.back();
  }
  command.tool = tool_named(name);
  if (command.tool == Tool::none) {
    if (!command.is_interpreter || (starts_jobs(name) && !is_python_file(name))) return std::nullopt;
    command.tool = Tool::python;
    command.script_kind = command.launcher.size() == 2 ? ScriptKind::module : ScriptKind::file;
    command.script = name;
    command.launcher.clear();
  }
  if (command.tool == Tool::accelerate && !name.ends_with("launch")) {
    if (rest.empty() || rest.front() != "launch")
      throw UsageError("ddpdoctor can check only `accelerate launch`, not accelerate's other commands");
    command.launcher.push_back(rest.front());
    rest.erase(rest.begin());
  }
  command.arguments = std::move(rest);
  return command;
}

void refuse_flags_beside_launcher(const Arguments& arguments) {
  const auto tool = arguments.job.value().tool;
  if (tool == Tool::python) return;
  if (arguments.lists_hosts()) {
    throw UsageError(
        fmt::format("--hosts and --hostfile don't go with {}, whose own settings say which nodes take part. Run "
                    "ddpdoctor wherever you run that launcher",
                    name_of(tool)));
  }
  for (const auto& [flag, value] : arguments.job_flags) {
    if (!contains(words("--backend --device --python --nccl-lib"), flag))
      throw UsageError(fmt::format(
          "{} doesn't go with {}, whose own settings say which nodes take part and how they connect; leave it out",
          flag, name_of(tool)));
  }
}

}  // namespace ddpdoctor
