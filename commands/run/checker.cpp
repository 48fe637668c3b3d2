// The quick check, and what follows from it for the launch.
#include <fcntl.h>

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/job/job.h"
#include "cluster/launch/scheduler.h"
#include "commands/run/run.h"
#include "commands/run/speaker.h"
#include "diagnosis/process/watch_rules.h"
#include "diagnosis/secrets/secrets.h"
#include "facts/launch/job.h"
#include "report/json/json_report.h"
#include "session/doctor.h"
#include "system/json.h"
#include "system/printing.h"
#include "system/usage_error.h"
#include "trials/examine.h"
#include "trials/job_trials.h"

namespace ddpdoctor {

DDPDOCTOR_CODEC(LaunchPlan)

namespace {

void examine_quickly(const Lead& lead, bool allows_workarounds) {
  auto& facts = lead.facts;
  if (facts.exam.profiles.empty()) return;
  examine_job(lead.inquiry, facts);
  // Real NCCL takes long, and is worth it only to try a fix.
  const auto is_of_nccl = [](const Finding& each) { return each.is_error() && each.trips(Stage::nccl); };
  if (allows_workarounds || std::ranges::any_of(all_findings(facts), is_of_nccl))
    return examine_devices(lead.inquiry, facts);
  if (!uses_cuda(facts.roster)) return;
  auto health = read_gpu_health(lead.inquiry);
  if (lead.inquiry.confirm()) facts.devices.health = std::move(health);
}

std::string changes_text(const Changes& changes) {
  Strings parts;
  for (const auto& [name, value] : changes)
    parts.push_back(value ? fmt::format("{}={}", name, shell_word(*value)) : "no " + name);
  return list_of(parts, parts.size());
}

class Checker {
 public:
  explicit Checker(const Arguments& arguments) : own_(arguments), check_(arguments) {
    check_.command = first_where(commands(), [](const Command& each) { return each.name == "check"; });
    check_.flags["--no-rehearsal"];
  }

  LaunchPlan run() {
    try {
      meet();
    } catch (const UsageError& refusal) {
      const auto reason = without_secrets(refusal.what());
      pass_over(reason.substr(0, reason.find(". ")));
    }
    plan_.report = json_report(run_report(findings_, {}, "", ""));
    return plan_;
  }

 private:
  void meet() {
    // A second client under the task's own name could upset the job's MPI.
    change_process_environment({{"PMIX_RANK", std::nullopt}});
    take_job(check_);
    if (!check_.job)
      throw UsageError(
          fmt::format("the doctor can't read how {} starts the job; to get one, move `ddpdoctor run --` to just before "
                      "torchrun or python",
                      shown(own_.script.front())));
    const auto job = read_job(check_).value();
    if (job.hosts)
      throw UsageError("DeepSpeed starts the other nodes by itself, and only this node's ranks are watched");
    auto options = options_for_job(job, check_, process_environment(), deadline_to_join(check_));
    auto& launch = options.launch;
    launch.precedes_job = true;
    plan_.script = own_.script.size() - std::min(job.command.arguments.size() + 1, own_.script.size());
    plan_.is_alone = launch.count.value == 1 || launch.launcher == Launcher::alone;
    plan_.master = launch.has_master() && !plan_.is_alone ? launch.master() : "";
    plan_.rdzv_id = launch.rdzv_id.value;
    ::dup2(Fd(::open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);  // what is typed is the job's
    const auto nothing = [](const auto&... /*news*/) {};
    const Observer observer{nothing, nothing, nothing, nothing,
                            [this](const RunFacts& facts, Position self) { decide(facts, self); }};
    run_session(options, observer, [&](const Lead& lead) { examine_quickly(lead, own_.has("--workarounds")); });
  }

  void pass_over(const std::string& reason) {
    findings_.push_back(not_tested("The launch was not checked: " + reason, "Run `ddpdoctor check` for details."));
    if (speaks_)
      print(STDERR_FILENO, printable(fmt::format("ddpdoctor: the job is launched without a check: {}", reason)) + "\n");
  }

  void decide(const RunFacts& facts, Position self) {
    const auto& own = facts.roster[self];
    const bool is_whole = facts.departures.empty() && is_as_complete_as_it_gets(facts.roster);
    speaks_ = !shares_a_log() || (is_whole ? self == facts.coordinator : speaks_);
    if (!facts.job.members.empty()) {
      const auto version = split(facts.job.members[self].python.torch_version, '.');
      plan_.has_old_pytorch = version.size() > 1 && version[0] == "2" && parse_integer(version[1]).value_or(8) < 8;
    }
    if (!is_whole) return pass_over(why_apart(facts));
    findings_ = those(all_findings(facts), [](const Finding& each) { return each.severity != Severity::info; });
    Findings fatal;
    Findings others;
    for (auto& finding : findings_) {
      if (is_fix_to_apply(finding, own_.has("--workarounds")) &&
          (finding.fix.flags.empty() || own.launch.tool > Tool::python)) {
        apply(finding, facts.roster, own.node);
      } else if (finding.is_error()) {
        (is_fatal(finding, facts) ? fatal : others).push_back(finding);
      }
    }
    plan_.launches = fatal.empty() || own_.has("--keep-going");
    append(fatal, std::move(others));
    if (plan_.launches) follow_port(own.launch);
    if (speaks_) report(fatal, own.node);
    // A launcher may end all its tasks as soon as one exits.
    if (speaks_ && !plan_.launches) save_report(own_, run_report(findings_, {}, "", ""));
    await_printing(1s);
  }

  static std::string why_apart(const RunFacts& facts) {
    if (!facts.departures.empty()) return "ddpdoctor on another node exited during the check";
    const auto count = expected_count(facts.roster);
    if (!count) return "the command doesn't say how many nodes or ranks take part";
    return fmt::format("only {} of {} joined the check within {}", facts.roster.size(),
                       count_of(static_cast<std::size_t>(*count), "doctor"), duration_text(facts.waited));
  }

  // Every node takes its own part of the fix.
  void apply(Finding& finding, const Roster& roster, const std::string& node) {
    std::map<std::string, Strings> nodes_with;
    for (const auto& name : node_names(roster)) {
      auto changes = finding.fix.env[name];
      changes.merge(Changes(finding.fix.flags[name]));
      if (!changes.empty()) nodes_with[changes_text(changes)].push_back(name);
    }
    plan_.variables.merge(Changes(finding.fix.env[node]));
    plan_.flags.merge(Changes(finding.fix.flags[node]));
    for (auto* by_node : {&finding.fix.env, &finding.fix.flags})
      std::erase_if(*by_node, [](const auto& each) { return each.second.empty(); });
    Strings parts;
    for (const auto& [text, nodes] : nodes_with) parts.push_back(fmt::format("{} on {}", text, host_list(nodes)));
    applied_.push_back(fmt::format("fixed {} with {}, for this launch only. The fault was: {}",
                                   entry_for(finding.code).id, list_of(parts, 8), finding.summary));
    finding.severity = Severity::info;
    finding.summary += ". The job was launched with this fix";
  }

  // The watchers meet beside the job's port, so two jobs that wanted one port must not meet at one.
  void follow_port(const Launch& launch) {
    for (const auto* changes : {&plan_.variables, &plan_.flags}) {
      if (changes->contains(launch.port.name) || changes->contains(launch.host.name)) plan_.master.clear();
    }
  }

  void report(const Findings& errors, const std::string& node) const {
    for (const auto& line : plan_.launches ? applied_ : Strings{})
      print(STDERR_FILENO, "ddpdoctor: " + printable(without_secrets(line)) + "\n");
    if (!plan_.launches)
      return show_findings(own_, "the job was not launched. To launch it anyway, add --keep-going", errors, node);
    if (!errors.empty()) return show_findings(own_, "the job is launched in spite of these errors", errors, node);
    if (const auto* gap = first_where(findings_, [](const Finding& each) { return each.code == Code::not_tested; }))
      print(STDERR_FILENO, printable(without_secrets("ddpdoctor: the check is incomplete: " + gap->summary)) + "\n");
  }

  const Arguments& own_;
  Arguments check_;
  bool speaks_ = read_placement(process_environment()).value_or(Placement{}).rank == 0;
  LaunchPlan plan_;
  Findings findings_;
  Strings applied_;
};

}  // namespace

LaunchPlan check_before_launch(const Arguments& arguments) { return Checker(arguments).run(); }

}  // namespace ddpdoctor
