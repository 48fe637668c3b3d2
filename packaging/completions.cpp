#include <fmt/format.h>

#include "cli/commands.h"
#include "diagnosis/catalogue.h"
#include "facts/bench/sweep.h"
#include "facts/smoke/smoke.h"
#include "facts/train/training.h"
#include "packaging/manual.h"

namespace ddpdoctor {
namespace {

template <class Enum>
std::string all_names() {
  Strings names;
  for (const auto value : all_values<Enum>()) names.emplace_back(name_of(value));
  return join(names, " ");
}

// The words that a flag or an operand can be, with spaces between; empty where it is free.
std::string choices_for(const Flag& flag) {
  Strings codes;
  for (const auto& entry : catalogue()) codes.emplace_back(entry.id);
  const std::map<std::string, std::string> choices{{"--backend", "auto gloo nccl"},
                                                   {"--device", "auto cpu cuda"},
                                                   {"--rdzv-backend", "static c10d"},
                                                   {"--engine", all_names<Engine>() + " both"},
                                                   {"--model", all_names<Model>()},
                                                   {"--algorithm", all_names<Algorithm>()},
                                                   {"--transport", all_names<Transport>()},
                                                   {"STAGES", all_names<SmokeStage>()},
                                                   {"COLLECTIVE", all_names<Collective>() + " all"},
                                                   {"LOG", join(codes, " ")}};
  for (const auto& key : {flag.name(), std::string(flag.value)}) {
    if (choices.contains(key)) return choices.at(key);
  }
  return "";
}

bool is_a_path(const Flag& flag) {
  return is_one_of<std::string_view>(flag.value, {"FILE", "PATH", "DIR", "LOG", "REPORT"});
}

std::string with_escapes(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) result += contains(special, c) ? std::string{'\\', c} : std::string{c};
  return result;
}

std::string bash_action(const Flag& flag) {
  return fmt::format("words='{}'; files={}", choices_for(flag), is_a_path(flag) ? "-f" : "");
}

std::string zsh_action(const Flag& flag) {
  const auto choices = choices_for(flag);
  if (choices.empty()) return is_a_path(flag) ? "_files" : " ";
  return fmt::format(fmt::runtime(is_a_path(flag) ? "{{_files; compadd {}}}" : "({})"), choices);
}

std::string fish_action(const Flag& flag) {
  const auto choices = choices_for(flag);
  return (is_a_path(flag) ? " -F" : " -f") + (choices.empty() ? "" : " -a " + shell_word(choices));
}

}  // namespace

std::string bash_completion() {
  Strings names;
  std::string cases;
  for (const auto& command : commands()) {
    names.emplace_back(command.name);
    Strings flags{"--help"};
    for (const auto* flag : command.listed_flags()) {
      Strings patterns;
      for (const auto& name : split(flag->names, ',')) {
        flags.push_back(name);
        patterns.push_back(fmt::format("{},{},*", command.name, name));
      }
      if (!flag->value.empty()) cases += fmt::format("    {}) {} ;;\n", join(patterns, " | "), bash_action(*flag));
    }
    cases += fmt::format("    {0},*,-*) words='{1}' ;;\n    {0},*) {2} ;;\n", command.name, join(flags, " "),
                         bash_action(command.operand));
  }
  return fmt::format(R"sh(# Bash completion for ddpdoctor.
_ddpdoctor() {{
  local word=$2 before=$3 words='' files=''
  [[ $before != = ]] || before=${{COMP_WORDS[COMP_CWORD - 2]}}
  ((COMP_CWORD > 1)) || words='{} --help --version'
  ((COMP_CWORD == 1)) || case ${{COMP_WORDS[1]}},$before,$word in
{}  esac
  mapfile -t COMPREPLY < <(compgen ${{files:+"$files"}} -W "$words" -- "$word")
}}
complete -o filenames -F _ddpdoctor ddpdoctor
)sh",
                     join(names, " "), cases);
}

std::string zsh_completion() {
  Strings names;
  std::string cases;
  for (const auto& command : commands()) {
    names.push_back(shell_word(fmt::format("{}:{}", command.name, command.help)));
    cases += fmt::format("  {}) _arguments --help", command.name);
    for (const auto* flag : command.listed_flags()) {
      const auto value = fmt::format(":{}:{}", with_escapes(flag->value, ":"), zsh_action(*flag));
      for (const auto& name : split(flag->names, ',')) {
        const bool has_value = !flag->value.empty();
        cases +=
            " \\\n    " + shell_word(fmt::format("{}{}[{}]{}", name, has_value && name.starts_with("--") ? "=" : "",
                                                 with_escapes(flag->help, "[]"), has_value ? value : ""));
      }
    }
    if (const auto& operand = command.operand; !operand.value.empty())
      cases += " \\\n    " + shell_word(fmt::format("*:{}:{}", operand.value, zsh_action(operand)));
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef ddpdoctor
local -a subcommands=({})
((CURRENT > 2)) || {{ _describe command subcommands; return }}
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     join(names, "\n  "), cases);
}

std::string fish_completion() {
  std::string text = "# Fish completion for ddpdoctor.\n";
  for (const auto& command : commands()) {
    text += fmt::format("complete -c ddpdoctor -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                        shell_word(command.help));
    const auto start = fmt::format("complete -c ddpdoctor -n '__fish_seen_subcommand_from {}'", command.name);
    text += start + fish_action(command.operand) + "\n";
    for (const auto* flag : command.listed_flags()) {
      text += start;
      for (const auto& name : split(flag->names, ','))
        text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      text += fmt::format("{} -d {}\n", flag->value.empty() ? "" : " -r" + fish_action(*flag), shell_word(flag->help));
    }
  }
  return text;
}

}  // namespace ddpdoctor
