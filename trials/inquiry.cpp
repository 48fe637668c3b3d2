#include "trials/inquiry.h"

namespace ddpdoctor {

Inquiry::Inquiry(EventLoop& loop, Group& group, const Timing& timing)
    : loop_(loop),
      group_(group),
      timing_(timing),
      revision_(group.revision()),
      roster_(group.roster()),
      coordinator_(position_of(roster_, group.self().id).value_or(0)) {}

Inquiry Inquiry::about(Roster part) const {
  auto inquiry = *this;
  inquiry.roster_ = std::move(part);
  inquiry.coordinator_ = position_of(inquiry.roster_, group_.self().id).value_or(0);
  inquiry.start_ = Clock::now();
  return inquiry;
}

bool Inquiry::is_disturbed() const {
  return group_.revision() != revision_ || !group_.coordinator().departures().empty();
}

Duration Inquiry::patience_left() const {
  const auto patience = timing_.patience();
  return std::clamp(patience - since(start_), std::min<Duration>(patience, 2s), patience);
}

void Inquiry::send(Position member, const Request& request, Responder::Respond respond) {
  if (is_disturbed()) return;
  group_.coordinator().ask(roster_.at(member).id, request,
                           [last_answer = last_answer_, respond = std::move(respond)](Answer answer) {
                             *last_answer = Clock::now();
                             respond(std::move(answer));
                           });
}

void Inquiry::wait_while_busy(const std::function<bool()>& done, Duration lull) {
  const auto start = Clock::now();
  const auto deadline = [&] { return std::max(start, *last_answer_) + lull; };
  while (!loop_.run_until([&] { return is_disturbed() || done(); }, deadline()) && Clock::now() < deadline()) {
  }
}

void Inquiry::wait(const std::function<bool()>& done, Duration extra) {
  wait_while_busy(done, (3 * timing_.timeout) + 10s + extra);
  if (!is_disturbed() && !done()) group_.coordinator().give_up_on_debtors();
}

bool Inquiry::confirm() {
  if (is_disturbed()) return false;
  group_.coordinator().drop_work();
  collect(ask_all(RollCall{}));
  return !is_disturbed();
}

}  // namespace ddpdoctor
