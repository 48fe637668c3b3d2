#include "session/session.h"

#include <algorithm>
#include <utility>

#include "agent/agent.h"
#include "cluster/ssh/heartbeat.h"
#include "commands/bench/sweep_run.h"
#include "commands/smoke/smoke_run.h"
#include "diagnosis/judge.h"
#include "diagnosis/rules.h"
#include "diagnosis/train/plan.h"
#include "facts/limits.h"
#include "probes/host/host.h"
#include "system/crypto.h"
#include "system/keyboard.h"
#include "system/process/shortage.h"
#include "trials/examine.h"
#include "trials/examine_devices.h"
#include "trials/training_run.h"

namespace ddpdoctor {
namespace {

constexpr Duration quiet_before_examining = 250ms;
constexpr Duration quiet_for_stragglers = 800ms;
constexpr Duration time_to_write_reports = 2s;

bool is_complete(const Roster& roster) {
  return std::cmp_equal(roster.size(), expected_count(roster).value_or(0)) && is_numbered_correctly(roster);
}

// Whether more arrivals are not to be expected, although the numbers don't add up.
bool is_as_complete_as_it_gets(const Roster& roster) {
  if (const auto count = expected_count(roster)) return std::cmp_greater_equal(roster.size(), *count);
  const auto lacks_its_count = [](const Member& member) { return member.launch.is_numbered(); };
  return std::ranges::all_of(roster, lacks_its_count) && store_server(roster);
}

// Workloads that differ, or that the whole group can't run, are refused before any test traffic.
bool is_worth_examining(const Roster& roster) {
  return !roster.front().launch.watch && workload_setting_findings({.roster = roster}).empty();
}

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

Member member_for(const CheckOptions& options) {
  Member self{.id = random_id(), .host = abridged(options.host, options.launch.variables), .launch = options.launch};
  // Nobody has to find a doctor that runs alone, and only a check is about the job's port.
  if (self.launch.count.value == 1 && !self.launch.is_check()) self.launch.port.value = 0;
  return self;
}

class Session {
 public:
  Session(const CheckOptions& options, const Affiliation& affiliation, const CheckObserver& observer)
      : observer_(observer),
        timing_{options.timeout, options.idle},
        spent_(options.spent),
        agent_(loop_, options.host, options.token),
        group_(loop_, member_for(options),
               {options.token, affiliation, options.timeout, timing_.silence(),
                (4 * options.timeout) + options.idle + 60s},
               agent_),
        keyboard_(loop_, [this] { stop_waiting(); }),
        ticker_(loop_) {
    agent_.serve(group_);
    loop_.on_termination_signal([this] { interrupt(Leaving::interrupted); });
    if (options.ssh_input >= 0)
      heartbeat_.emplace(loop_, options.ssh_input, options.timeout * 2 / 3, [this](Leaving how) { interrupt(how); });
    tick();
  }

  void run() {
    for (bool finished = false; !finished;) finished = group_.follower() != nullptr ? follow() : coordinate();
  }

 private:
  // One turn as coordinator. False where the group changed, and it must start again.
  bool coordinate() {
    if (interrupted_) group_.coordinator().note_departure(group_.self().id, *interrupted_);
    group_.coordinator().drop_work();
    const auto last_arrival = Clock::now();
    const int revision = group_.revision();
    const auto changed = [&] { return group_.revision() != revision; };
    const auto cut_short = [&] { return changed() || !group_.coordinator().departures().empty(); };
    const auto roster = group_.roster();
    const bool complete = is_complete(roster);
    waiting_ = !complete;
    // Those who are here are examined while the rest are awaited, so that the two waits overlap.
    if (!complete) loop_.run_until(cut_short, quiet_before_examining + (roster.size() * 5ms));
    if (changed()) return false;

    Inquiry inquiry(loop_, group_, timing_);
    RunFacts facts{.roster = inquiry.roster(),
                   .coordinator = inquiry.coordinator(),
                   .exam = is_worth_examining(roster) ? examine(inquiry).value_or(Examination{}) : Examination{},
                   .patience = timing_.patience(),
                   .idle = timing_.idle,
                   .dropouts = group_.coordinator().dropouts()};
    if (!complete && !cut_short()) {
      group_.close_listeners(Listeners::for_meeting);
      await_absent(facts, last_arrival, cut_short);
    }
    if (changed()) return false;

    waiting_ = false;
    add_latest(facts, last_arrival);
    if (group_.self().launch.smoke) return smoke(inquiry, facts, last_arrival);
    group_.close_listeners(Listeners::none);
    if (const auto interval = group_.self().launch.watch) {
      facts.processes = list_processes(inquiry, *interval);
      conclude(facts);
      return true;
    }
    if (!cut_short()) examine_devices(inquiry, facts);
    if (timing_.idle > 0s && !cut_short()) {
      group_.coordinator().broadcast(Share{facts});
      facts.exam.after_idle = examine_after_idle(inquiry, facts.exam);
    }
    if (!cut_short() && why_no_sweep(facts).empty()) sweep(inquiry, facts);
    for (const auto engine : engines_of(facts)) {
      if (!cut_short() && can_train(facts, engine)) train(inquiry, facts, engine);
    }
    conclude(facts);
    return true;
  }

  // The side port stays open, since the group must be able to meet again. False where it starts again without someone.
  bool smoke(Inquiry& inquiry, RunFacts& facts, Instant last_arrival) {
    auto& coordinator = group_.coordinator();
    const int revision = group_.revision();
    stop_waiting_ = true;
    group_.close_listeners(Listeners::side_port);
    // Waiting for the absent, or starting again, leaves at least some of the budget.
    const auto budget = group_.self().launch.smoke->budget;
    budget_end_ = budget_end_ ? std::max(*budget_end_, Clock::now() + (budget / 4))
                              : std::max(last_arrival + budget - spent_, Clock::now() + (budget / 2));
    if (!inquiry.is_disturbed()) examine_devices(inquiry, facts);
    const SmokeObserver observer{[&](const std::string& what) {
                                   coordinator.broadcast(Measuring{});
                                   observer_.on_testing(what);
                                 },
                                 [&](const RunFacts& team) {
                                   coordinator.broadcast(Measuring{});
                                   observer_.on_training(team);
                                 }};
    if (!facts.exam.profiles.empty() && !inquiry.is_disturbed()) run_smoke(inquiry, facts, *budget_end_, observer);
    if (group_.revision() != revision) return false;

    // Ctrl-C under a launcher reaches all doctors, but not at the same instant.
    if (inquiry.is_disturbed()) loop_.run_until([&] { return interrupted_.has_value(); }, 200ms);
    const auto& gone = coordinator.departures();
    if (!gone.empty() && std::ranges::count(gone, group_.self().id, &Departure::member) == 0) {
      coordinator.excuse_departed();
      coordinator.broadcast(Share{remaining()});
      return false;
    }
    group_.meeting().close();
    conclude(facts);
    return true;
  }

  RunFacts remaining() {
    RunFacts facts{.roster = group_.roster(), .dropouts = group_.coordinator().dropouts()};
    facts.coordinator = position_of(facts.roster, group_.self().id).value_or(0);
    return facts;
  }

  void sweep(Inquiry& inquiry, RunFacts& facts) {
    bool has_started = false;
    const auto on_start = [&] {
      has_started = true;
      group_.coordinator().broadcast(Share{facts});
      observer_.on_measuring(facts);
    };
    const auto on_news = [&](const std::optional<Row>& row) {
      group_.coordinator().broadcast(Measuring{row});
      if (has_started) observer_.on_measuring(facts);
    };
    run_sweep(inquiry, facts, {on_start, on_news});
  }

  void train(Inquiry& inquiry, RunFacts& facts, Engine engine) {
    const auto on_start = [&] {
      group_.coordinator().broadcast(Share{facts});
      observer_.on_training(facts);
    };
    const auto on_news = [&] {
      group_.coordinator().broadcast(Trained{facts.training.back().progress});
      observer_.on_training(facts);
    };
    run_training(inquiry, facts, engine, {on_start, on_news});
  }

  void await_absent(RunFacts& facts, Instant last_arrival, const std::function<bool()>& cut_short) {
    const auto over = [&] { return cut_short() || stop_waiting_ || group_.coordinator().told_to_stop_waiting(); };
    const auto in_vain = [&] { return group_.size() == 1 && group_.meeting().is_hopeless(); };
    const auto deadline = last_arrival + timing_.timeout;
    if (loop_.run_until(over, std::min(deadline, last_arrival + quiet_for_stragglers))) return;
    if (is_as_complete_as_it_gets(facts.roster) || in_vain() || has_no_file_store(facts)) return;
    add_latest(facts, last_arrival);
    group_.coordinator().broadcast(Share{facts});
    observer_.on_interim(facts);
    loop_.run_until([&] { return over() || in_vain(); }, deadline);
  }

  // With no folder to leave a peer file in and no master address, nobody can find this doctor.
  bool has_no_file_store(const RunFacts& facts) const {
    const auto& views = facts.exam.file_views;
    return views.size() == 1 && !views.front().folder_error.empty() && !group_.self().launch.has_master();
  }

  void add_latest(RunFacts& facts, Instant last_arrival) {
    facts.waited = since(last_arrival);
    facts.turned_away = group_.meeting().listener().turned_away();
    facts.other_users = group_.meeting().listener().other_users();
    if (facts.roster.size() == 1) facts.join_attempt = group_.meeting().join_attempt();
  }

  void conclude(RunFacts& facts) {
    auto& coordinator = group_.coordinator();
    coordinator.drop_work();
    heed_shortage();
    facts.departures = coordinator.departures();
    coordinator.broadcast(Share{facts, true});
    // The facts go out first, since this doctor's own report may take a while to write.
    loop_.run_until([&] { return coordinator.all_reports_written(); }, 20ms);
    observer_.on_final(facts, facts.coordinator);
    loop_.run_until([&] { return coordinator.all_reports_written(); },
                    time_to_write_reports + (facts.roster.size() * 50ms));
  }

  // Serves the coordinator. False where it sent this doctor on to another.
  bool follow() {
    waiting_ = true;
    const int revision = group_.revision();
    const auto sent_on = [&] { return group_.revision() != revision; };
    const auto is_over = [&] {
      return sent_on() || group_.follower()->has_final_facts() || group_.follower()->has_lost_coordinator();
    };
    // The follower's own deadlines end this wait.
    for (std::uint64_t shares = 0; !is_over() && !interrupted_;) {
      const auto has_news = [&] { return is_over() || interrupted_ || group_.follower()->shares() != shares; };
      if (!loop_.run_until(has_news, limits::longest_wait) || is_over() || interrupted_) continue;
      shares = group_.follower()->shares();
      const auto& shared = group_.follower()->shared();
      waiting_ = !shared.bench && shared.training.empty() && shared.dropouts.empty();
      if (waiting_) observer_.on_interim(group_.follower()->facts());
      if (shared.bench) observer_.on_measuring(shared);
      if (!shared.training.empty()) observer_.on_training(shared);
    }
    if (!is_over()) {
      group_.follower()->send(Interrupted{*interrupted_});
      loop_.run_until(is_over, 1s);
    }
    if (sent_on()) return false;
    const bool is_orphaned = !interrupted_ && !group_.follower()->has_final_facts();
    if (is_orphaned && group_.self().launch.smoke && group_.regroup()) return false;

    auto& follower = *group_.follower();
    auto facts = follower.facts();
    if (!is_over()) facts.departures.push_back({group_.self().id, *interrupted_});
    waiting_ = false;
    group_.meeting().close();
    agent_.drop_work();
    observer_.on_final(facts, position_of(facts.roster, group_.self().id).value_or(0));
    if (!follower.has_final_facts()) return true;
    follower.send(ReportWritten{});
    loop_.run_until([&] { return follower.has_lost_coordinator(); },
                    2 * time_to_write_reports + (facts.roster.size() * 50ms));
    return true;
  }

  void interrupt(Leaving how) {
    if (!interrupted_) interrupted_ = how;
    if (group_.follower() == nullptr) group_.coordinator().note_departure(group_.self().id, *interrupted_);
  }

  // To leave is the way to have all that it took part in thrown away.
  void heed_shortage() {
    if (const auto lack = shortage())
      interrupt(lack == Shortage::files ? Leaving::out_of_files : Leaving::out_of_processes);
  }

  void stop_waiting() {
    stop_waiting_ = true;
    if (auto* follower = group_.follower()) follower->send(StopWaiting{});
  }

  // Cheap, unlike a large roster.
  bool is_short() const { return waiting_ && group_.self().launch.count.value != static_cast<int>(group_.size()); }

  void tick() {
    ticker_.start(500ms, [this] {
      heed_shortage();
      if (observer_.on_tick) observer_.on_tick();
      if (const auto roster = is_short() ? group_.roster() : Roster{};
          !roster.empty() && !is_as_complete_as_it_gets(roster)) {
        observer_.on_waiting(roster, since(start_));
      } else if (!agent_.activity().empty()) {
        observer_.on_testing(agent_.activity());
      }
      tick();
    });
  }

  const CheckObserver& observer_;
  Timing timing_;
  Duration spent_;
  std::optional<Instant> budget_end_;
  Instant start_ = Clock::now();
  EventLoop loop_;
  Agent agent_;
  Group group_;
  EnterKey keyboard_;
  Timer ticker_;
  std::optional<SshHeartbeat> heartbeat_;
  bool waiting_ = true;
  bool stop_waiting_ = false;
  std::optional<Leaving> interrupted_;
};

}  // namespace

void run_check(const CheckOptions& options, const CheckObserver& observer) {
  allow_many_sockets();
  const auto affiliation = affiliation_of(options.launch, process_environment(), options.token, options.timeout / 6);
  if (shortage()) throw std::runtime_error("what it has learnt of this host can't be trusted");
  Session(options, affiliation, observer).run();
}

}  // namespace ddpdoctor
