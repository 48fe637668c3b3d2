#include "cli/arguments.h"

#include <algorithm>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/flag_spelling.h"
#include "cli/script_word.h"
#include "cli/values.h"
#include "cli/version.h"
#include "cluster/launch/torchrun_options.h"
#include "commands/bench/sweep_flags.h"
#include "commands/smoke/smoke_flags.h"
#include "commands/train/training_flags.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

void declare(CLI::App& app, const Command& command) {
  auto& subcommand = *app.add_subcommand(std::string(command.name), std::string(command.help));
  subcommand.footer(fmt::format("{}\n\n{}", command.examples, exit_codes));
  if (const auto& operand = command.operand; !operand.value.empty()) {
    const std::string help(operand.help);
    subcommand.add_option(std::string(operand.value), help)->expected(-1)->type_name("");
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
  value = is_attached ? word.substr(word[end] == '=' ? end + 1 : end) : *next;
  if (is_torchruns) require_convertible(flag->name(), value);
  return !is_attached;
}

bool is_operand(const Command& command, const std::string& word) {
  if (command.reads_files()) return word == "-" || !word.starts_with('-');
  // Anything else is meant for a collective, such as the name of an nccl-tests program, and must not hide the flags.
  const bool is_script = word.ends_with(".py") || word.ends_with(".sh") ||
                         word.find_first_of("= ") != std::string::npos ||
                         word.substr(word.rfind('/') + 1).starts_with("python") || starts_jobs(word);
  return command.name == "bench" && !word.starts_with('-') && !is_script;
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

Arguments collect(const Command& command, ReadLine line) {
  Arguments arguments{.command = std::string(command.name),
                      .job_flags = line.flags[FlagUse::job],
                      .other_flags = line.flags[FlagUse::ignored],
                      .script = line.script};
  const auto& own = line.flags[FlagUse::doctor];
  refuse_launch_line(arguments);
  for (const auto& [flag, text] : arguments.other_flags) arguments.ignored.push_back(flag);
  if (!line.script.empty()) arguments.ignored.push_back(script_note(line));
  const auto value = [&](const std::string& name) {
    return own.contains(name) ? std::optional(own.at(name)) : std::nullopt;
  };
  arguments.token = value("--token");
  for (const auto format : all_values<Format>()) {
    if (const auto file = value(flag_for(format))) arguments.report_files[format] = *file;
  }
  arguments.env_file = value("--emit-env");
  arguments.csv_file = value("--csv");
  arguments.good_hosts_file = value("--good-hosts");
  arguments.baseline_file = value("--baseline");
  arguments.hosts = value("--hosts");
  arguments.host_file = value("--hostfile");
  arguments.copies = own.contains("--copy");
  if (arguments.hosts && arguments.host_file) throw UsageError("give --hosts or --hostfile, not both");
  if (arguments.copies && !arguments.hosts && !arguments.host_file)
    throw UsageError("--copy needs --hosts or --hostfile");
  arguments.strict = own.contains("--strict");
  arguments.verbose = own.contains("--verbose");
  arguments.no_colour = own.contains("--no-color");
  if (command.name == "bench") arguments.sweep = read_sweep(line.operands, own);
  if (command.name == "train") arguments.training = read_training(own);
  if (command.reads_files()) arguments.inputs = line.operands;
  arguments.compares = own.contains("--compare");
  arguments.redacts = own.contains("--redact");
  if (command.name == "ps") arguments.watch = parse_seconds("--interval", value("--interval").value_or("1"));
  if (own.contains("--train")) arguments.training = {.follows_check = true};
  if (command.name == "smoke") arguments.smoke = read_smoke(own);
  // Threads that wait for each other spin, which is many times slower on a busy node.
  if (arguments.smoke && arguments.smoke->has(SmokeStage::train)) arguments.training = {.threads = 1};
  if (own.contains("--ngpus")) arguments.ranks_a_process = read_count(own, "--ngpus", 1, limits::ranks_a_node, 1);
  // To nccl-tests 0 means none, but every wait here has a deadline.
  if (const auto text = value("--timeout"); text && !(arguments.sweep && text == "0"))
    arguments.timeout = parse_seconds("--timeout", *text);
  if (const auto text = value("--idle"); text && text != "0") arguments.idle = parse_seconds("--idle", *text);
  if (const auto device = arguments.job_flags.find("--device");
      device != arguments.job_flags.end() && !is_one_of<std::string>(device->second, {"auto", "cpu", "cuda"})) {
    throw UsageError(fmt::format("--device {}: expected auto, cpu or cuda", shown(device->second)));
  }
  return arguments;
}

// Of the whole program where `command` is empty.
std::string help_text(const std::string& command) {
  CLI::App app(std::string(purpose), "ddpdoctor");
  app.set_version_flag("--version", "ddpdoctor " DDPDOCTOR_VERSION);
  app.footer(fmt::format("{}\n\n{}", commands().front().examples, exit_codes));
  app.get_formatter()->column_width(34);
  for (const auto& each : commands()) declare(app, each);
  return command.empty() ? app.help() : app.get_subcommand(command)->help("ddpdoctor");
}

}  // namespace

Arguments parse_arguments(const Strings& words) {
  if (words.empty()) throw UsageError("no command was given; try `ddpdoctor check`, or see --help");
  if (words[0] == "--version") return {.answer = version_text()};
  if (words[0] == "-h" || words[0] == "--help") return {.answer = help_text("")};
  const auto* command = first_where(commands(), [&](const Command& each) { return each.name == words[0]; });
  if (command == nullptr) {
    Strings names;
    for (const auto& each : commands()) names.emplace_back(each.name);
    refuse_unknown("command", words[0], names);
  }
  auto line = read_line(*command, words);
  if (line.asks_for_help) return {.answer = help_text(words[0])};
  return collect(*command, std::move(line));
}

}  // namespace ddpdoctor
