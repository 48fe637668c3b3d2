#include "cli/launcher_as_script.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "cluster/launch/torchrun.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

using Words = std::span<const std::string>;

// Also as a module of that package, or under a name such as mpirun.openmpi.
bool is_named(std::string_view word, std::string_view names) {
  const auto name = program_name(word);
  return !is_python_file(name) && !name.ends_with(".sh") && contains(words(names), name.substr(0, name.find('.')));
}

// These decide who meets whom by flags and files of their own, and start only Python.
bool is_framework_launcher(std::string_view word) {
  return is_named(word, "accelerate accelerate-launch deepspeed horovodrun colossalai torchx") ||
         contains(words("ds fabric lightning composer ray tune"), program_name(word));
}

// These can start the doctor as they start the job.
bool is_wrapper(std::string_view word) {
  return is_named(word,
                  "srun sbatch salloc mpirun mpiexec mpirun_rsh orterun prterun aprun jsrun flux pdsh ssh env uv "
                  "poetry pipenv pixi conda mamba micromamba docker podman apptainer singularity enroot kubectl "
                  "nohup time timeout nice numactl taskset stdbuf sudo exec nsys");
}

// The words among which a launcher may stand. The rest are the arguments of the ranks' own program.
Words possible_launchers(Words line, bool names_worker) {
  const auto file = std::ranges::find_if(line, is_python_file);
  return names_worker ? line.first(1) : Words(line.begin(), file == line.end() ? file : file + 1);
}

// Past any NAME=VALUE, whose value may be a secret.
std::string first_program(Words line) {
  const auto* found = first_where(line, [](const std::string& word) { return !contains(word, '='); });
  const auto& word = found != nullptr && !line.front().starts_with('-') ? *found : line.front();
  return word.substr(0, word.find_first_of(" ="));
}

// The words up to the Python script. Its arguments may hold secrets.
std::string line_of(Words line) {
  Strings quoted;
  for (const auto& word : line) {
    quoted.push_back(shell_word(word));
    if (is_python_file(word)) break;
  }
  return join(quoted, " ");
}

// The doctor in the place of torchrun or the interpreter, behind whatever started that.
std::string line_instead(const std::string& command, Words line) {
  const auto launcher = std::ranges::find_if(line, is_torchrun_word);
  const auto place = std::ranges::find_if(
      line.begin(), launcher, [](const std::string& word) { return is_interpreter(word) || is_python_file(word); });
  const bool is_found = place != line.end();
  const auto before = is_found ? line_of({line.begin(), place}) : shell_word(line.front()) + " ...";
  const auto after = launcher != line.end() ? line_of({launcher + 1, line.end()}) : "";
  return std::string(trim(fmt::format("{} ddpdoctor {} {}", before, command, after)));
}

// The doctor before the command that it can read, behind whatever started that. Empty where there is none.
std::string line_before_job(const std::string& command, Words line) {
  const auto place = std::ranges::find_if(line, [](const std::string& word) {
    return is_interpreter(word) || is_python_file(word) ||
           contains(words("torchrun accelerate deepspeed"), program_name(word));
  });
  if (place == line.end()) return "";
  return std::string(trim(fmt::format("{} ddpdoctor {} {}{}", line_of({line.begin(), place}), command,
                                      is_python_file(*place) ? "python " : "", line_of({place, line.end()}))));
}

// A slip in a pasted line, such as an en dash or a space after a backslash, hides all the flags that follow it.
bool is_stray_word(Words script) {
  const auto& word = script.front();
  const auto is_of_the_launch = [](const std::string& each) {
    const auto starts = words("--nnode --nproc --node-rank --node_rank --master --rdzv");
    return std::ranges::any_of(starts, [&](const std::string& start) { return each.starts_with(start); });
  };
  const bool is_a_file_name = !trim(word).empty() && word == without_strays(word) && !contains(word, '=');
  return !is_a_file_name || std::ranges::any_of(script, is_of_the_launch) ||
         (script.size() > 1 && is_python_file(script[1]));
}

}  // namespace

std::string program_name(std::string_view word) { return std::string(word.substr(word.rfind('/') + 1)); }

bool is_python_file(std::string_view word) {
  return word.ends_with(".py") || word.ends_with(".pyc") || word.ends_with(".pyz");
}

bool is_interpreter(std::string_view word) {
  const auto name = program_name(word);
  return name.substr(0, name.find_last_not_of("0123456789.") + 1) == "python";
}

bool is_torchrun_word(std::string_view word) {
  const auto endings = words("distributed.run distributed.launch distributed/run.py distributed/launch.py");
  return program_name(word) == "torchrun" ||
         std::ranges::any_of(endings, [&](const std::string& ending) { return word.ends_with(ending); });
}

bool starts_jobs(std::string_view word) {
  return is_torchrun_word(word) || is_framework_launcher(word) || is_wrapper(word);
}

void refuse_launch_line(const Arguments& arguments) {
  const auto& script = arguments.script;
  if (script.empty() || trim(script.front()).empty()) return;
  // The whole line may have been quoted as one word.
  auto line = words(script.front());
  line.insert(line.end(), script.begin() + 1, script.end());
  const auto& first = line.front();
  const bool names_worker = arguments.other_flags.contains("--module") || arguments.other_flags.contains("--no-python");
  const auto ahead = possible_launchers(line, names_worker);
  const bool leads_on = is_wrapper(first) || is_interpreter(first) || contains(first, '=');
  const auto framework_places = leads_on ? ahead : ahead.first(1);
  const auto* framework = first_where(framework_places, is_framework_launcher);
  const auto* launcher = first_where(ahead, is_torchrun_word);
  const std::string name(arguments.command->name);
  const bool is_foreign = framework != nullptr && !is_named(*framework, "accelerate deepspeed");
  const auto whole = arguments.command->takes_job && !is_foreign && !names_worker ? line_before_job(name, line) : "";
  const auto cure = !whole.empty() ? "Run: " + whole
                    : launcher == nullptr && framework != nullptr
                        ? fmt::format("On each node, run: ddpdoctor {} --master HOST --nnodes N", name)
                        : "Run: " + line_instead(name, line);
  if (launcher == nullptr) launcher = framework;
  if (launcher == nullptr && !names_worker && is_wrapper(first)) launcher = &first;
  if (launcher == nullptr) return;
  if (!whole.empty())
    throw UsageError(
        fmt::format("the doctor can't read this command from {} on. {}", shown(first_program(line)), cure));
  throw UsageError(
      fmt::format("{} starts the job, and the doctor doesn't read the settings behind it. {}", shown(*launcher), cure));
}

void note_doubtful_script(const Arguments& arguments, const Environment& environment, Launch& launch) {
  const auto& script = arguments.script;
  if (script.empty()) return;
  const auto& word = script.front();
  const Settings settings(arguments.other_flags, environment, launch);
  const auto operand = std::ranges::find_if(script.begin() + 1, script.end(),
                                            [](const std::string& each) { return !each.starts_with('-'); });
  const bool is_python = is_interpreter(word) ? operand != script.end() && is_python_file(*operand)
                                              : is_python_file(word) && word.find(" -") == std::string::npos;
  const bool runs_others = is_interpreter(word) || is_named(word, "sh bash dash zsh ksh") || word.starts_with('-');
  // torchrun runs a file of any name as Python, and with these flags, a module or any program.
  const bool is_torchruns = (launch.is_torchrun() && !runs_others && !is_stray_word(script)) ||
                            is_switched_on(settings, "--module") || is_switched_on(settings, "--no-python");
  if (is_python || is_torchruns) return;
  if (arguments.command->takes_job && !launch.is_torchrun()) {
    throw UsageError(
        fmt::format("the doctor can't read how {} starts the job. Edit that script and put ddpdoctor before the "
                    "launcher's command, as in: ddpdoctor {} torchrun --nnodes=2 ... train.py",
                    shown(first_program(script)), arguments.command->name));
  }
  launch.problems.push_back(
      {.flaw = Flaw::not_understood,
       .setting = "The script",
       .value = word.substr(0, word.find_first_of(" =")),
       .detail =
           "it is not a Python file, so it may be a launch script or a typo, and the settings in it were not read",
       .advice = "Run ddpdoctor in place of the torchrun or python command in that script, with torchrun's flags. If "
                 "it is the program that each rank runs, leave it out."});
}

}  // namespace ddpdoctor
