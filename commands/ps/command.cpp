#include <set>

#include "cli/commands.h"
#include "cli/group_command.h"

namespace ddpdoctor {
namespace {

constexpr auto ps_flags = std::to_array<Flag>({
    {"--interval", "SECONDS", "How long the ranks are watched (1)"},
});

constexpr std::string_view examples = R"(Examples:
  ddpdoctor ps
      This node's ranks. With py-spy installed, their Python stacks too.
  ddpdoctor ps --hosts 'node[1-4]'
  srun --overlap --jobid 1234 --ntasks-per-node 1 ddpdoctor ps
      All nodes of the job.)";

// One member looks at each node.
std::vector<ProcessList> list_processes(Inquiry& inquiry, Duration interval) {
  std::vector<Pending<ProcessList>> answers;
  answers.reserve(inquiry.roster().size());
  std::set<std::string> nodes;
  for (Position i = 0; i < inquiry.roster().size(); ++i) {
    answers.push_back(nodes.insert(inquiry.roster()[i].node).second
                          ? inquiry.ask(i, ProcessRequest{inquiry.timing().timeout})
                          : std::make_shared<std::optional<ProcessList>>(ProcessList{.is_complete = true}));
  }
  inquiry.wait([&] { return all_in(answers); }, interval);
  auto lists = inquiry.collect(answers);
  std::ranges::replace_if(lists, std::not_fn(is_plausible_list), ProcessList{});
  return lists;
}

class PsCommand final : public GroupCommand {
 public:
  explicit PsCommand(const Arguments& arguments)
      : GroupCommand(arguments), interval_(parse_seconds("--interval", arguments.value("--interval").value_or("1"))) {}

  SessionOptions options(const Environment& environment, Instant deadline) const override {
    auto options = options_from(arguments(), environment, deadline, inspect_network);
    // A few variables left in the shell are no reason to wait for peers.
    if (arguments().job_flags.empty() && !read_placement(own_variables(environment)) &&
        !options.launch.problems.empty())
      options.launch = read_launch({}, {}, options.host);
    options.launch.command = arguments().command->name;
    options.launch.ignored_codes = arguments().ignored_codes;
    options.launch.watch = interval_;
    options.examines = false;
    return options;
  }

  void lead(const Lead& lead) override { lead.facts.processes = list_processes(lead.inquiry, interval_); }

 private:
  Duration interval_;
};

}  // namespace

Command ps_command() {
  return {.name = "ps",
          .help = "My job hangs right now: which rank? Is anything left of the last one?",
          .groups = {{doctor_group.title, FlagUse::doctor, ps_flags},
                     doctor_group,
                     report_group,
                     formats_group,
                     ssh_group,
                     job_group,
                     torchrun_group,
                     ignored_group},
          .examples = examples,
          .run_on_group = on_group<PsCommand>};
}

}  // namespace ddpdoctor
