#include "cli/arguments.h"

#include <algorithm>
#include <charconv>
#include <span>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

struct Flag {
  std::string_view names;  // the first is the one that the rest of the program uses
  std::string_view value;  // empty for a switch
  std::string_view help;
};

constexpr auto group_flags = std::to_array<Flag>({
    {"--master", "HOST[:PORT]", "Run on each node: the node at this address coordinates"},
    {"--init-method,--dist-url", "URL", "env://, tcp://HOST:PORT or file:///PATH"},
    {"--rank", "N", "This process's rank (or RANK)"},
    {"--world-size", "N", "The number of ranks (or WORLD_SIZE)"},
    {"--backend,--dist-backend", "NAME", "auto, gloo or nccl"},
    {"--device", "NAME", "auto, cpu or cuda"},
    {"--python", "PATH", "The job's interpreter, for launch lines"},
});

constexpr auto torchrun_flags = std::to_array<Flag>({
    {"--nnodes", "N|MIN:MAX", "The number of nodes; also with --master"},
    {"--nproc-per-node", "N", "Ranks on this node; also with --master"},
    {"--node-rank", "N", "This node's number, from 0"},
    {"--master-addr", "HOST", "The node with rank 0"},
    {"--master-port", "PORT", "Its store's port (29500)"},
    {"--rdzv-backend", "NAME", "static or c10d"},
    {"--rdzv-endpoint", "HOST[:PORT]", "Where c10d meets"},
    {"--rdzv-id", "ID", "The job's id"},
    {"--rdzv-conf", "KEY=VALUE,...", "For example is_host=1"},
    {"--local-addr", "HOST", "The name that this node publishes"},
    {"--standalone", "", "One node, on a free port"},
});

constexpr auto ignored_flags = std::to_array<Flag>({
    {"--max-restarts", "N"},
    {"--monitor-interval", "N"},
    {"--start-method", "NAME"},
    {"--event-log-handler", "NAME"},
    {"--role", "NAME"},
    {"--module,-m"},
    {"--no-python"},
    {"--run-path"},
    {"--log-dir", "DIR"},
    {"--redirects,-r", "N"},
    {"--tee,-t", "N"},
    {"--local-ranks-filter", "N"},
    {"--logs-specs", "NAME"},
    {"--duplicate-stdout-filters", "TEXT"},
    {"--duplicate-stderr-filters", "TEXT"},
    {"--numa-binding", "NAME"},
    {"--signals-to-handle", "NAMES"},
    {"--shutdown-timeout", "N"},
    {"--virtual-local-rank"},
    {"--use-env"},
    {"--local-rank", "N"},
});

constexpr auto doctor_flags = std::to_array<Flag>({
    {"--timeout", "SECONDS", "The longest wait for absent peers or one stalled step (30)"},
    {"--idle", "SECONDS", "Test connections again after this pause"},
    {"--json", "FILE", "Write the report as JSON; - is standard output"},
    {"--emit-env", "FILE", "Write the fixes as a script to source on every node"},
    {"--token", "TEXT", "Admit only doctors that have it (or DDPDOCTOR_TOKEN)"},
    {"--strict", "", "Exit 1 on a warning too"},
    {"--verbose,-v", "", "Show every node, path and setting"},
    {"--no-color", "", "Plain text (or NO_COLOR)"},
});

constexpr std::string_view examples = R"(Examples:
  ddpdoctor check
      This machine alone.
  ddpdoctor check --master node1 --nnodes 4
      On each of four nodes, in any order.
  ddpdoctor check --nnodes=4 --nproc-per-node=8 --node-rank=$N --master-addr=node1 train.py
      Where torchrun stood, with the same flags (- or _). The script is not run.
  RANK=1 WORLD_SIZE=4 MASTER_ADDR=node1 MASTER_PORT=29500 ddpdoctor check
      As one rank of a job without a launcher.

Exit codes: 0 passed, 1 found an error, 2 bad command line, 3 could not test what was asked.)";

std::string first_name(const Flag& flag) { return std::string(flag.names.substr(0, flag.names.find(','))); }

void declare(CLI::App& command, std::span<const Flag> flags, const std::string& group) {
  for (const auto& flag : flags) {
    const std::string names(flag.names);
    const std::string help(flag.help);
    auto* option = flag.value.empty() ? command.add_flag(names, help)->disable_flag_override()
                                      : command.add_option(names, help)->type_name(std::string(flag.value));
    option->group(group)->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
}

const Flag* find_flag(std::string_view name) {
  for (const auto flags :
       std::initializer_list<std::span<const Flag>>{group_flags, torchrun_flags, ignored_flags, doctor_flags}) {
    const auto* found = first_where(flags, [&](const Flag& flag) { return contains(split(flag.names, ','), name); });
    if (found != nullptr) return found;
  }
  return nullptr;
}

[[noreturn]] void refuse_unknown(std::string_view kind, const std::string& word, const Strings& known) {
  const auto meant = closest_spelling(word, known);
  throw UsageError(fmt::format("unknown {} {}; {}", kind, shown(word),
                               meant ? fmt::format("did you mean {}?", *meant) : "see --help"));
}

// Brings torchrun's habits into CLI11's form: underscores become dashes, every value is a word of its own, and the
// script and all that follows it, which is not ours to read, is cut off and returned.
std::optional<std::string> tidy(Strings& words, const Strings& known_flags) {
  for (std::size_t i = 1; i < words.size(); ++i) {
    const auto word = words[i];
    if (!word.starts_with('-') || word == "--") {
      auto script = word == "--" && i + 1 < words.size() ? words[i + 1] : word;
      words.resize(i);
      return script;
    }
    const auto equals = word.find('=');
    auto name = word.substr(0, equals);
    std::ranges::replace(name, '_', '-');
    words[i] = name;
    if (name == "-h" || name == "--help") continue;
    const Flag* flag = find_flag(name);
    if (flag == nullptr) refuse_unknown("flag", word.substr(0, equals), known_flags);
    if (flag->value.empty()) {
      if (equals != std::string::npos) throw UsageError(name + " takes no value");
      continue;
    }
    ++i;
    if (equals != std::string::npos) {
      words.insert(words.begin() + static_cast<std::ptrdiff_t>(i), word.substr(equals + 1));
    } else if (i == words.size() || words[i].starts_with("--")) {
      throw UsageError(fmt::format("{} needs a value: {}", name, flag->value));
    }
  }
  return std::nullopt;
}

Duration parse_seconds(const std::string& flag, const std::string& text) {
  const std::string_view digits = text;
  double value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc{} && end == digits.end() && value >= 1 && value <= seconds(limits::longest_wait)) {
    return std::chrono::round<Duration>(std::chrono::duration<double>(value));
  }
  throw UsageError(
      fmt::format("{} {}: expected seconds, from 1 to {:g}", flag, shown(text), seconds(limits::longest_wait)));
}

Arguments collect(const CLI::App& check) {
  const auto value = [&](const std::string& name) -> std::optional<std::string> {
    const auto& results = check.get_option(name)->results();
    return results.empty() ? std::nullopt : std::optional(results.back());
  };
  Arguments arguments{.token = value("--token"),
                      .json_file = value("--json"),
                      .env_file = value("--emit-env"),
                      .strict = value("--strict").has_value(),
                      .verbose = value("--verbose").has_value(),
                      .no_colour = value("--no-color").has_value()};
  for (const auto flags : std::initializer_list<std::span<const Flag>>{group_flags, torchrun_flags}) {
    for (const auto& flag : flags) {
      if (const auto given = value(first_name(flag))) arguments.job_flags[first_name(flag)] = *given;
    }
  }
  for (const auto& flag : ignored_flags) {
    if (value(first_name(flag))) arguments.ignored.push_back(first_name(flag));
  }
  if (const auto text = value("--timeout")) arguments.timeout = parse_seconds("--timeout", *text);
  if (const auto text = value("--idle"); text && text != "0") arguments.idle = parse_seconds("--idle", *text);
  if (const auto device = value("--device"); device && !is_one_of<std::string>(*device, {"auto", "cpu", "cuda"})) {
    throw UsageError(fmt::format("--device {}: expected auto, cpu or cuda", shown(*device)));
  }
  return arguments;
}

}  // namespace

Arguments parse_arguments(Strings words) {
  CLI::App app("Finds out why a distributed PyTorch job won't start: which host, why, and what fixes it.", "ddpdoctor");
  app.set_version_flag("--version", "ddpdoctor " DDPDOCTOR_VERSION);
  app.footer(std::string(examples));
  app.get_formatter()->column_width(34);
  auto& check = *app.add_subcommand("check", "Will my job start and communicate on these hosts?");
  declare(check, group_flags, "The job");
  declare(check, torchrun_flags, "As for torchrun (its PET_ variables and other flags are accepted too)");
  declare(check, ignored_flags, "");
  declare(check, doctor_flags, "The doctor");

  if (words.empty()) throw UsageError("no command was given; try `ddpdoctor check`, or see --help");
  if (!is_one_of<std::string>(words[0], {"check", "-h", "--help", "--version"}))
    refuse_unknown("command", words[0], {"check"});
  Strings known_flags;
  for (const auto* option : check.get_options()) {
    for (const auto& name : option->get_lnames()) known_flags.push_back("--" + name);
  }
  const auto script = tidy(words, known_flags);
  try {
    std::ranges::reverse(words);  // CLI11 takes them from the back
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return {.answer = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {.answer = fmt::format("{}\n", version.what())};
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  auto arguments = collect(check);
  if (script) arguments.ignored.push_back(fmt::format("{} and what follows it", shown(*script)));
  return arguments;
}

}  // namespace ddpdoctor
