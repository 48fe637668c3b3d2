#include "probes/host/host.h"
#include "session/doctor.h"
#include "system/crypto.h"
#include "system/network/socket.h"
#include "system/process/shortage.h"

namespace ddpdoctor {
namespace {

Member member_for(const SessionOptions& options) {
  Member self{.id = random_id(), .host = abridged(options.host, options.launch.variables), .launch = options.launch};
  // Nobody has to find a doctor that runs alone, and only a check is about the job's port.
  if (self.launch.count.value == 1 && !self.launch.is_check()) self.launch.port.value = 0;
  return self;
}

}  // namespace

bool is_as_complete_as_it_gets(const Roster& roster) {
  if (const auto count = expected_count(roster)) return std::cmp_greater_equal(roster.size(), *count);
  const auto lacks_its_count = [](const Member& member) {
    return member.launch.is_numbered() && member.launch.launcher != Launcher::nodes;
  };
  return std::ranges::all_of(roster, lacks_its_count) && store_server(roster);
}

Doctor::Doctor(const SessionOptions& options, const Affiliation& affiliation, const Observer& own_observer)
    : observer(own_observer),
      timing{options.timeout, options.idle},
      agent(loop, options.host, options.token, options.command),
      group(loop, member_for(options),
            {options.token, affiliation, options.timeout, timing.silence(), (4 * options.timeout) + options.idle + 60s},
            agent),
      keyboard_(loop, [this] { end_the_wait(); }),
      ticker_(loop) {
  agent.serve(group);
  loop.on_termination_signal([this] { interrupt(Leaving::interrupted); });
  if (options.ssh_input >= 0)
    heartbeat_.emplace(loop, options.ssh_input, options.timeout * 2 / 3, [this](Leaving how) { interrupt(how); });
  tick();
}

void Doctor::interrupt(Leaving how) {
  if (!interrupted) interrupted = how;
  if (group.follower() == nullptr) group.coordinator().note_departure(group.self().id, *interrupted);
}

void Doctor::heed_shortage() {
  if (const auto lack = shortage())
    interrupt(lack == Shortage::files ? Leaving::out_of_files : Leaving::out_of_processes);
}

void Doctor::end_the_wait() {
  stop_waiting = true;
  if (auto* follower = group.follower()) follower->send(StopWaiting{});
}

void Doctor::tick() {
  ticker_.start(500ms, [this] {
    heed_shortage();
    if (observer.on_tick) observer.on_tick();
    // Cheap, unlike a large roster.
    const bool is_short = waiting && group.self().launch.count.value != static_cast<int>(group.size());
    if (const auto roster = is_short ? group.roster() : Roster{};
        !roster.empty() && !is_as_complete_as_it_gets(roster)) {
      observer.on_waiting(roster, since(start_));
    } else if (!agent.activity().empty()) {
      observer.on_testing(agent.activity());
    }
    tick();
  });
}

void run_session(const SessionOptions& options, const Observer& observer,
                 const std::function<void(const Lead&)>& work) {
  allow_many_sockets();
  const auto affiliation = affiliation_of(options.launch, process_environment(), options.token, options.timeout / 6);
  if (shortage()) throw std::runtime_error("the results for this host can't be trusted");
  Doctor doctor(options, affiliation, observer);
  while (!(doctor.group.follower() != nullptr ? follow(doctor) : coordinate(doctor, options, work))) {
  }
}

}  // namespace ddpdoctor
