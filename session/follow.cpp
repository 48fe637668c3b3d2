// Serves the coordinator, until it ends the run or sends this doctor on to another.
#include "session/doctor.h"

namespace ddpdoctor {

bool follow(Doctor& doctor) {
  auto& group = doctor.group;
  doctor.waiting = true;
  const int revision = group.revision();
  const auto sent_on = [&] { return group.revision() != revision; };
  const auto is_over = [&] {
    return sent_on() || group.follower()->has_final_facts() || group.follower()->has_lost_coordinator();
  };
  // The follower's own deadlines end this wait.
  for (std::uint64_t shares = 0; !is_over() && !doctor.interrupted;) {
    const auto has_news = [&] { return is_over() || doctor.interrupted || group.follower()->shares() != shares; };
    if (!doctor.loop.run_until(has_news, limits::longest_wait) || is_over() || doctor.interrupted) continue;
    shares = group.follower()->shares();
    const auto& shared = group.follower()->shared();
    doctor.waiting = !shared.bench && shared.training.empty() && shared.dropouts.empty();
    if (doctor.waiting) doctor.observer.on_interim(group.follower()->facts());
    if (shared.bench || !shared.training.empty()) doctor.observer.on_progress(shared);
  }
  if (!is_over()) {
    group.follower()->send(Interrupted{*doctor.interrupted});
    doctor.loop.run_until(is_over, 1s);
  }
  if (sent_on()) return false;
  const bool is_orphaned = !doctor.interrupted && !group.follower()->has_final_facts();
  if (is_orphaned && group.self().launch.outlives_losses() && group.regroup()) return false;

  auto& follower = *group.follower();
  auto facts = follower.facts();
  if (!is_over()) facts.departures.push_back({group.self().id, *doctor.interrupted});
  doctor.waiting = false;
  group.meeting().close();
  doctor.agent.drop_work();
  doctor.observer.on_final(facts, position_of(facts.roster, group.self().id).value_or(0));
  if (!follower.has_final_facts()) return true;
  follower.send(ReportWritten{});
  doctor.loop.run_until([&] { return follower.has_lost_coordinator(); },
                        2 * time_to_write_reports + (facts.roster.size() * 50ms));
  return true;
}

}  // namespace ddpdoctor
