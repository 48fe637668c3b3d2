#include "cli/arguments.h"

#include <algorithm>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/flag_spelling.h"
#include "cli/job/job.h"
#include "cli/launcher_as_script.h"
#include "cluster/launch/torchrun.h"
#include "diagnosis/catalogue.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view first_steps = R"(Examples:
  ddpdoctor check
      Check this machine alone.
  ddpdoctor check --hosts 'node[1-4]'
      Check four nodes from here, over ssh.
  ddpdoctor check torchrun --nnodes=4 --nproc-per-node=8 --node-rank=$N --master-addr=node1 train.py
      Check a job before you start it: put `ddpdoctor check` before its command on every node.
  ddpdoctor explain slurm-1234.out
      Find out from its log why a job failed.
  ddpdoctor ps --hosts 'node[1-4]'
      Find the rank that a hanging job is waiting for.
  ddpdoctor smoke --hosts 'node[1-4]'
      Find slow or faulty nodes.

Run `ddpdoctor SUBCOMMAND --help` for its flags and more examples.
In messages, "a doctor" is one ddpdoctor process; there is usually one on each node.)";

void declare(CLI::App& app, const Command& command) {
  auto& subcommand = *app.add_subcommand(std::string(command.name), std::string(command.help));
  subcommand.footer(fmt::format("{}\n\n{}", command.examples, command.wraps_job ? wrappers_exit_codes : exit_codes));
  if (const auto& operand = command.operand; !operand.value.empty()) {
    const std::string help(operand.help);
    subcommand.add_option(std::string(operand.value), help)->expected(-1)->type_name("");
  }
  if (command.takes_job) {
    subcommand.add_option("COMMAND", "The command that launches the job: torchrun, accelerate, deepspeed or python")
        ->expected(-1)
        ->type_name("");
  }
  for (const auto& group : command.groups) {
    for (const auto& flag : group.flags) {
      // A hidden flag's short name may be a listed one's too.
      const auto names = group.title.empty() ? flag.name() : std::string(flag.names);
      const std::string help(flag.help);
      auto* option = flag.value.empty() ? subcommand.add_flag(names, help)->disable_flag_override()
                                        : subcommand.add_option(names, help)->type_name(std::string(flag.value));
      option->group(std::string(group.title));
    }
  }
}

// CLI11 writes the help, but can't read a line by argparse's rules.
struct ReadLine {
  std::map<FlagUse, JobFlags> flags;  // the last value of each
  Strings operands;
  Strings script;               // and all that follows it, which is not ours to read
  bool shields_script = false;  // by a "--" before it
  bool asks_for_help = false;
};

// Returns whether the next word was the flag's value.
bool add_flag(const Command& command, const std::string& word, const std::string* next, ReadLine& line) {
  const auto end = std::min(word.starts_with("--") ? word.find('=') : 2, word.size());
  const auto name = word.substr(0, end);
  const auto [flag, use, is_torchruns] = find_flag(command, name);
  auto& value = line.flags[use][flag->name()];
  const bool is_attached = end < word.size();
  if (flag->value.empty()) {
    if (is_attached && word[end] == '=') throw UsageError(name + " takes no value");
    return is_attached && add_flag(command, "-" + word.substr(end), next, line);  // as in -mt3
  }
  if (!is_attached && (next == nullptr || (is_torchruns ? looks_like_flag(*next) : next->starts_with("--"))))
    throw UsageError(fmt::format("{} needs a value: {}", name, flag->value));
  const auto given = is_attached ? word.substr(word[end] == '=' ? end + 1 : end) : *next;
  value = flag->accumulates && !value.empty() ? value + "," + given : given;
  if (is_torchruns) require_convertible(flag->name(), value);
  return !is_attached;
}

bool is_operand(const Command& command, const std::string& word) {
  if (command.reads_files()) return word == "-" || !word.starts_with('-');
  // Anything else is meant for an operand, such as the name of an nccl-tests program, and must not hide the flags.
  const bool is_script = word.ends_with(".py") || word.ends_with(".sh") ||
                         word.find_first_of("= ") != std::string::npos ||
                         word.substr(word.rfind('/') + 1).starts_with("python") || starts_jobs(word);
  return !command.operand.value.empty() && !word.starts_with('-') && !is_script;
}

ReadLine read_line(const Command& command, const Strings& words) {
  ReadLine line;
  for (auto word = words.begin() + 1; word != words.end(); ++word) {
    if (*word == "--") {
      append(command.reads_files() ? line.operands : line.script, Strings(word + 1, words.end()));
      line.shields_script = true;
      break;
    }
    if (is_operand(command, *word)) {
      line.operands.push_back(*word);
    } else if (!word->starts_with('-')) {
      line.script.assign(word, words.end());
      break;
    } else if (*word == "-h" || *word == "--help") {
      line.asks_for_help = true;
    } else if (add_flag(command, *word, word + 1 != words.end() ? &word[1] : nullptr, line)) {
      ++word;
    }
  }
  return line;
}

std::string script_note(const ReadLine& line) {
  auto note = fmt::format("{} and what follows it",
                          shown(line.script.front().substr(0, line.script.front().find_first_of(" ="))));
  const std::span exposed(line.script.begin(), std::ranges::find(line.script, "--"));
  const auto* clash = first_where(exposed, is_ambiguous_to_torchrun);
  if (clash == nullptr || line.shields_script) return note;
  return fmt::format(
      "{} (in some versions of Python, torchrun refuses its {} as ambiguous, unless -- stands before the script)", note,
      shown(clash->substr(0, clash->find('='))));
}

Strings codes_to_ignore(const std::string& list) {
  Strings known;
  for (const auto& entry : catalogue()) known.emplace_back(entry.id);
  Strings codes;
  for (const auto& word : split(list, ',')) {
    const std::string id(trim(word));
    if (id.empty()) continue;
    const auto code = code_with_id(id);
    if (code == Code::not_tested)
      refuse("--ignore", id, "this code can't be ignored, because a run can't pass with something left untested");
    if (const auto meant = code ? std::nullopt : closest_spelling(id, known))
      refuse("--ignore", id, fmt::format("did you mean {}?", *meant));
    if (!code) refuse("--ignore", id, "expected the code of a finding, as in warning[slow-link]");
    add_unique(codes, id);
  }
  return codes;
}

Arguments collect(const Command& command, ReadLine line) {
  Arguments arguments{.command = &command,
                      .flags = line.flags[FlagUse::doctor],
                      .job_flags = line.flags[FlagUse::job],
                      .other_flags = line.flags[FlagUse::ignored],
                      .operands = line.operands,
                      .script = line.script};
  if (!command.wraps_job) take_job(arguments);
  arguments.ignored_codes = codes_to_ignore(arguments.value("--ignore").value_or(""));
  for (const auto& [flag, text] : arguments.other_flags) arguments.ignored.push_back(flag);
  if (!arguments.script.empty() && !command.wraps_job) arguments.ignored.push_back(script_note(line));
  if (arguments.has("--hosts") && arguments.has("--hostfile")) throw UsageError("give --hosts or --hostfile, not both");
  if (arguments.has("--copy") && !arguments.lists_hosts() && (!arguments.job || arguments.job->tool <= Tool::torchrun))
    throw UsageError("--copy needs --hosts or --hostfile");
  if (const auto text = arguments.value("--timeout"); text && !(command.ignores_zero_timeout && text == "0"))
    arguments.timeout = parse_seconds("--timeout", *text);
  if (const auto device = arguments.job_flags.find("--device");
      device != arguments.job_flags.end() && !is_one_of<std::string>(device->second, {"auto", "cpu", "cuda"})) {
    throw UsageError(fmt::format("--device {}: expected auto, cpu or cuda", shown(device->second)));
  }
  return arguments;
}

// Of the whole program where `command` is empty.
std::string help_text(const std::vector<Command>& commands, const std::string& command) {
  CLI::App app(std::string(purpose), "ddpdoctor");
  app.set_version_flag("--version", "ddpdoctor " DDPDOCTOR_VERSION);
  app.footer(fmt::format("{}\n\n{}", first_steps, exit_codes));
  app.get_formatter()->column_width(34);
  for (const auto& each : commands) {
    declare(app, each);
    if (each.name == command)
      app.get_subcommand(command)->description(fmt::format("{}\n\n{}\n", each.help, each.about));
  }
  return command.empty() ? app.help() : app.get_subcommand(command)->help("ddpdoctor");
}

}  // namespace

void take_job(Arguments& arguments) {
  if (arguments.command->takes_job && arguments.other_flags.empty()) arguments.job = split_command(arguments.script);
  if (arguments.job) {
    refuse_flags_beside_launcher(arguments);
    arguments.script.clear();
  }
  refuse_launch_line(arguments);
}

Arguments parse_arguments(const std::vector<Command>& commands, const Strings& words) {
  if (words.empty()) throw UsageError("no command was given; try `ddpdoctor check`, or see --help");
  if (words[0] == "--version") return {.answer = version_text()};
  if (words[0] == "-h" || words[0] == "--help") return {.answer = help_text(commands, "")};
  const auto* command = first_where(commands, [&](const Command& each) { return each.name == words[0]; });
  if (command == nullptr) {
    Strings names;
    for (const auto& each : commands) names.emplace_back(each.name);
    refuse_unknown("command", words[0], names);
  }
  auto line = read_line(*command, words);
  if (line.asks_for_help) return {.answer = help_text(commands, words[0])};
  return collect(*command, std::move(line));
}

}  // namespace ddpdoctor
