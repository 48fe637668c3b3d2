#include "cli/arguments.h"

#include <algorithm>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/flags.h"
#include "cli/smoke_flags.h"
#include "cli/sweep_flags.h"
#include "cli/training_flags.h"
#include "cli/values.h"
#include "cli/version.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

struct FoundFlag {
  const Flag* flag = nullptr;
  FlagUse use{};
};

FoundFlag find_flag(const Command& command, std::string_view name) {
  for (const auto& group : command.groups) {
    const auto* found =
        first_where(group.flags, [&](const Flag& flag) { return contains(split(flag.names, ','), name); });
    if (found != nullptr) return {found, group.use};
  }
  return {};
}

void declare(CLI::App& app, const Command& command) {
  auto& subcommand = *app.add_subcommand(std::string(command.name), std::string(command.help));
  subcommand.footer(fmt::format("{}\n\n{}", command.examples, exit_codes));
  if (const auto& operand = command.operand; !operand.value.empty()) {
    const std::string help(operand.help);
    subcommand.add_option(std::string(operand.value), help)->expected(-1)->type_name("");
  }
  for (const auto& group : command.groups) {
    for (const auto& flag : group.flags) {
      // tidy() leaves only long names, so short ones are declared just for help.
      const auto names = group.title.empty() ? flag.name() : std::string(flag.names);
      const std::string help(flag.help);
      auto* option = flag.value.empty() ? subcommand.add_flag(names, help)->disable_flag_override()
                                        : subcommand.add_option(names, help)->type_name(std::string(flag.value));
      option->group(std::string(group.title))->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    }
  }
}

[[noreturn]] void refuse_unknown(std::string_view kind, const std::string& word, const Strings& known) {
  const auto meant = closest_spelling(word, known);
  throw UsageError(fmt::format("unknown {} {}; {}", kind, shown(word),
                               meant ? fmt::format("did you mean {}?", *meant) : "see --help"));
}

[[noreturn]] void refuse_flag(const Command& command, const std::string& word, const Flag* refused) {
  if (refused != nullptr) {
    const auto names = split(refused->names, ',');
    auto long_name = names.front().substr(2);
    std::ranges::replace(long_name, '-', '_');
    throw UsageError(fmt::format("nccl-tests' {} (--{}) is not supported{}{}", names.back(), long_name,
                                 refused->help.empty() ? "" : ": ", refused->help));
  }
  Strings known{"--help"};
  for (const auto& group : command.groups) {
    for (const auto& flag : group.flags) append(known, split(flag.names, ','));
  }
  std::erase_if(known, [](const std::string& name) { return !name.starts_with("--"); });
  refuse_unknown("flag", word, known);
}

struct TidyLine {
  Strings words;  // for CLI11
  Strings operands;
  std::optional<std::string> script;
};

// Returns whether the next word was the flag's value.
bool add_flag(const Command& command, const std::string& word, const std::string* next, Strings& tidy_words) {
  const auto end = std::min(word.starts_with("--") ? word.find('=') : 2, word.size());
  auto name = word.substr(0, end);
  std::ranges::replace(name, '_', '-');
  const auto [flag, use] = find_flag(command, name);
  if (flag == nullptr || use == FlagUse::refused) refuse_flag(command, word.substr(0, word.find('=')), flag);
  tidy_words.push_back(flag->name());
  if (end < word.size()) {
    if (flag->value.empty()) throw UsageError(name + " takes no value");
    tidy_words.push_back(word.substr(word[end] == '=' ? end + 1 : end));
    return false;
  }
  if (flag->value.empty()) return false;
  if (next == nullptr || next->starts_with("--"))
    throw UsageError(fmt::format("{} needs a value: {}", name, flag->value));
  tidy_words.push_back(*next);
  return true;
}

// Brings the habits of torchrun and getopt into CLI11's form: underscores become dashes, every value is a word of its
// own, and the script and all that follows it, which is not ours to read, is cut off.
TidyLine tidy(const Command& command, const Strings& words) {
  TidyLine line{.words = {words.front()}};
  for (std::size_t i = 1; i < words.size() && !line.script; ++i) {
    const auto& word = words[i];
    if (command.reads_files() && word == "--") {
      line.operands.insert(line.operands.end(), words.begin() + static_cast<std::ptrdiff_t>(i) + 1, words.end());
      break;
    }
    if (command.reads_files() && (word == "-" || !word.starts_with('-'))) {
      line.operands.push_back(word);
    } else if (word == "--") {
      line.script = i + 1 < words.size() ? words[i + 1] : word;
    } else if (!word.starts_with('-')) {
      const bool is_operand = command.name == "bench" && !word.ends_with(".py") && !word.ends_with(".sh");
      is_operand ? line.operands.push_back(word) : void(line.script = word);
    } else if (word == "-h" || word == "--help") {
      line.words.push_back(word);
    } else {
      i += add_flag(command, word, i + 1 < words.size() ? &words[i + 1] : nullptr, line.words) ? 1U : 0U;
    }
  }
  return line;
}

Arguments collect(const Command& command, const CLI::App& parsed, const TidyLine& line) {
  Arguments arguments{.command = std::string(command.name)};
  JobFlags own;
  for (const auto& group : command.groups) {
    for (const auto& flag : group.flags) {
      const auto& results = parsed.get_option(flag.name())->results();
      if (results.empty()) continue;
      if (group.use == FlagUse::ignored) arguments.ignored.push_back(flag.name());
      (group.use == FlagUse::job ? arguments.job_flags : own)[flag.name()] = results.back();
    }
  }
  if (line.script) arguments.ignored.push_back(fmt::format("{} and what follows it", shown(*line.script)));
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

}  // namespace

Arguments parse_arguments(const Strings& words) {
  CLI::App app(std::string(purpose), "ddpdoctor");
  app.set_version_flag("--version", "ddpdoctor " DDPDOCTOR_VERSION);
  app.footer(fmt::format("{}\n\n{}", commands().front().examples, exit_codes));
  app.get_formatter()->column_width(34);
  Strings names;
  for (const auto& command : commands()) {
    declare(app, command);
    names.emplace_back(command.name);
  }
  if (words.empty()) throw UsageError("no command was given; try `ddpdoctor check`, or see --help");
  if (words[0] == "--version") return {.answer = version_text()};
  if (words[0] == "-h" || words[0] == "--help") return {.answer = app.help()};
  const auto* command = first_where(commands(), [&](const Command& each) { return each.name == words[0]; });
  if (command == nullptr) refuse_unknown("command", words[0], names);
  const auto line = tidy(*command, words);
  try {
    app.parse(Strings(line.words.rbegin(), line.words.rend()));  // CLI11 takes them from the back
  } catch (const CLI::CallForHelp&) {
    return {.answer = app.help()};
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  return collect(*command, *app.get_subcommand(words[0]), line);
}

}  // namespace ddpdoctor
