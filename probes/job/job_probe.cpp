#include "probes/job/job_probe.h"

#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "facts/limits.h"
#include "probes/process/tree.h"
#include "probes/torch/python.h"
#include "system/containers.h"
#include "system/crypto.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view python_probe =
#include "probes/job/job_probe.py.inc"
    ;

void ask_interpreter(const JobCommand& command, Instant deadline, JobView& view) {
  constexpr std::string_view marker = "\nddpdoctor-python ";  // as in the script
  const auto environment = process_environment();
  const auto ranks_python = command.tool == Tool::torchrun ? value_of(environment, "PYTHON_EXEC") : "";
  Strings line{ranks_python.empty() ? command.python : ranks_python};
  if (command.launcher.empty() && command.is_interpreter) append(line, command.python_flags);
  line.emplace_back("-B");
  const std::string launcher(command.tool > Tool::torchrun ? name_of(command.tool) : "");
  const auto output = output_of(
      python_command(line, python_probe, {std::string(name_of(command.script_kind)), command.script, launcher}),
      deadline);
  const auto start = output.rfind(marker);
  const auto answer = start == std::string::npos ? "" : split(output.substr(start + marker.size()), '\n').front();
  view.python = decode<PythonView>(answer).value_or(PythonView{});
  while (view.python.packages.size() > limits::packages) view.python.packages.erase(view.python.packages.begin());
  if (view.python.version.empty()) {
    const auto words = last_line(output).substr(0, 300);
    view.error = fmt::format("{} {}", shown(line.front()), words.empty() ? "can't be run" : "failed: " + words);
  } else if (command.script_kind == ScriptKind::program) {
    const bool is_found = !find_program(command.script, environment, command.folder).empty();
    view.python.script_state = is_found ? ScriptState::found : ScriptState::absent;
  }
}

std::optional<PathView> look_up_argument(const std::string& flag, const std::string& value, std::size_t place) {
  const auto role = role_of_flag(flag);
  const bool is_rooted = value.starts_with('/') || value.starts_with("./") || value.starts_with("../");
  // A word such as "train" is no path, although a folder may have that name.
  const bool may_be_path = role == PathRole::input || value.find_first_of("/.") != std::string::npos;
  if (is_one_of(role, {PathRole::secret, PathRole::output}) || !may_be_path || value.empty() ||
      value.size() > limits::setting_length || value.find("://") != std::string::npos) {
    return std::nullopt;
  }
  PathView view{.mark =
                    fmt::format("{} {} {}", place, sign("flag", flag).substr(0, 3), sign(flag, value).substr(0, 3))};
  std::error_code unknown;
  const auto status = std::filesystem::status(value, unknown);
  view.exists = std::filesystem::exists(status);
  view.is_empty_folder = std::filesystem::is_directory(status) && std::filesystem::is_empty(value, unknown);
  const bool is_whole_path = value.find_first_of("*?[{,: ") == std::string::npos;
  // A data set is often named by the prefix of its files, such as corpus.bin and corpus.idx.
  if (!view.exists && is_rooted) view.exists = std::filesystem::exists(value + ".idx", unknown);
  // Another relative name may be a hub's, or be looked for in a folder of the script's.
  const bool is_file = contains(words(".json .jsonl .yaml .yml .csv .txt .parquet"),
                                std::filesystem::path(value).extension().string()) &&
                       (contains(value, '/') || flag.ends_with("file") || flag.ends_with("deepspeed"));
  if (view.exists || (role == PathRole::input && (is_rooted || is_file) && is_whole_path)) {
    view.flag = flag.substr(0, 64);
    view.path = value;
  }
  return view;
}

// "--flag VALUE...", "--flag=VALUE", Hydra's "key=VALUE", and what stands by itself.
std::vector<PathView> look_up_arguments(const Strings& arguments) {
  std::vector<PathView> views;
  std::map<std::string, std::size_t> uses;
  Strings outputs;
  std::string flag;
  for (const auto& word : arguments) {
    const auto equals = word.find('=');
    const bool has_name = equals != std::string::npos && word.find('/') > equals;
    if (word.starts_with('-')) flag = has_name ? "" : word;
    if (word.starts_with('-') && !has_name) continue;
    const auto name = has_name ? word.substr(0, equals) : flag;
    const auto value = has_name ? word.substr(equals + 1) : word;
    if (role_of_flag(name) == PathRole::output) outputs.push_back(value);
    auto view = look_up_argument(name, value, ++uses[name]);
    if (view) views.push_back(std::move(*view));
    if (views.size() == limits::arguments) break;
  }
  // A first run has yet to save what it would load.
  std::erase_if(views, [&](const PathView& view) { return !view.exists && contains(outputs, view.path); });
  return views;
}

void look_at_job(const JobCommand& command, Duration limit, const ChildTask<JobView>::Report& report) {
  JobView view{.was_asked = true, .error = command.error, .script = command.script};
  const auto begin = [&](std::string step) {
    view.unfinished = std::move(step);
    report(view);
  };
  if (command.python.empty() && command.error.empty()) return begin("the command's program");
  begin("the interpreter");
  std::error_code unknown;
  std::filesystem::current_path(command.folder, unknown);
  if (view.error.empty()) ask_interpreter(command, Clock::now() + limit + 1s, view);
  begin("the paths among the arguments");
  view.paths = look_up_arguments(command.arguments);
  begin("");  // what follows is only mentioned
  for (auto& family : find_job_processes().families) {
    if (!family.head.is_launcher && view.other_ranks.size() < 64) view.other_ranks.push_back(std::move(family.head));
  }
  report(view);
}

}  // namespace

JobProbe::JobProbe(EventLoop& loop, const JobCommand& command, Duration limit, std::function<void(JobView)> done)
    : ChildTask(
          loop, limit, [&](const auto& report) { look_at_job(command, limit, report); },
          [done = std::move(done)](ChildResult<JobView> outcome) { done(std::move(outcome.value)); }) {}

}  // namespace ddpdoctor
