#include <map>

#include <fmt/format.h>

#include "cli/commands.h"
#include "packaging/manual.h"
#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

// Left bare, a dash or a quote is printed as a typographic one, which a shell doesn't take.
std::string roff(std::string_view text) {
  static const std::map<char, std::string> escapes{
      {'\\', R"(\e)"}, {'-', R"(\-)"}, {'\'', R"(\(aq)"}, {'`', R"(\(ga)"}};
  std::string result = R"(\&)";
  for (const char c : text) result += escapes.contains(c) ? escapes.at(c) : std::string(1, c);
  return result;
}

std::string command_sections() {
  std::string text = ".SH COMMANDS\n";
  for (const auto& command : commands()) {
    const auto& operand = command.operand;
    text += fmt::format(".SS ddpdoctor {} [OPTIONS]{}\n{}\n", command.name,
                        operand.value.empty() ? "" : fmt::format(" [{}...]", operand.value), roff(command.help));
    text += fmt::format(".PP\n{}\n", roff(join(words(command.about), " ")));
    if (!operand.value.empty()) text += fmt::format(".TP\n.I {}\n{}\n", operand.value, roff(operand.help));
    text += ".PP\n.EX\n";
    for (const auto& line : split(command.examples, '\n')) text += roff(line) + "\n";
    text += ".EE\n";
  }
  return text;
}

// Each flag once, under the commands that take it.
std::string option_sections() {
  std::map<const Flag*, Strings> takers;
  std::vector<const Flag*> flags;
  for (const auto& command : commands()) {
    for (const auto* flag : command.listed_flags()) {
      add_unique(flags, flag);
      takers[flag].emplace_back(command.name);
    }
  }
  std::vector<Strings> headings;
  for (const auto* flag : flags) add_unique(headings, takers.at(flag));
  std::ranges::stable_sort(headings, std::greater{}, &Strings::size);
  std::string text = ".SH OPTIONS\nA flag may be written with _ for \\-, and wins over a variable.\n";
  for (const auto& heading : headings) {
    text += fmt::format(".SS For {}\n", join(heading, ", "));
    for (const auto* flag : those(flags, [&](const Flag* each) { return takers.at(each) == heading; })) {
      text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(join(split(flag->names, ','), ", ")),
                          roff(flag->value), roff(flag->help));
    }
  }
  return text;
}

}  // namespace

std::string man_page() {
  return fmt::format(R"(.TH DDPDOCTOR 1 "" "ddpdoctor {}"
.nh
.ad l
.SH NAME
ddpdoctor \- diagnose distributed PyTorch jobs and the nodes that they run on
.SH SYNOPSIS
.B ddpdoctor
.I COMMAND
.RI [ OPTIONS ]
.br
.B ddpdoctor \-\-version
.SH DESCRIPTION
{}
Start it as the job is started: on each node, under srun, mpirun or torchrun, or from one machine with
.BR \-\-hosts .
It needs no root, and contacts only the hosts that you name and those that join the group.
{}{}.SH ENVIRONMENT
It reads the job's variables as PyTorch, Gloo and NCCL do: RANK, WORLD_SIZE, MASTER_ADDR, MASTER_PORT, PET_*, GLOO_*,
NCCL_*, CUDA_VISIBLE_DEVICES, and those of Slurm and MPI. Its own are DDPDOCTOR_TOKEN and NO_COLOR.
.SH EXIT STATUS
{}
.SH SEE ALSO
.B ddpdoctor explain
.I CODE
describes a finding. The manual is installed in
.IR share/doc/ddpdoctor .
)",
                     DDPDOCTOR_VERSION, roff(purpose), command_sections(), option_sections(), roff(exit_codes));
}

}  // namespace ddpdoctor
