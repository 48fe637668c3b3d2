#include "cluster/group/group.h"

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {

Group::Group(EventLoop& loop, Member self, GroupOptions options, Responder& responder)
    : loop_(loop),
      self_(std::move(self)),
      options_(std::move(options)),
      responder_(responder),
      coordinator_(self_, responder, options_.silence),
      meeting_(loop, self_, options_.token, options_.affiliation, options_.timeout,
               {[this](const Hello& caller) { return verdict_for(caller); },
                [this](std::unique_ptr<ControlChannel> channel, Member member) {
                  on_guest(std::move(channel), std::move(member));
                }},
               {[this](const std::string& id) { on_master_found(id); },
                [this](std::unique_ptr<ControlChannel> channel, const std::string& id, const Admit& admit) {
                  on_admitted(std::move(channel), id, admit);
                }}) {}

// A caller that takes this node for its master, which it isn't, is of another job or is one of ours with a wrong
// address. It counts as ours only if just its place is empty, and no master of its own has turned up here in good time.
Message Group::verdict_for(const Hello& caller) {
  using Claim = Meeting::Claim;
  constexpr Duration time_for_its_master = 2s;
  const auto claim = caller.candidacy ? meeting_.claim_of(caller.affiliation) : Claim::same_master;
  if (claim == Claim::not_known_yet) return Busy{};
  const bool is_astray = claim == Claim::other_master && has_vacancy_for(*caller.candidacy) &&
                         caller.candidacy->refused_for >= std::min(time_for_its_master, options_.timeout / 3);
  if (claim != Claim::same_master && !is_astray) return Refuse{Objection::master};
  if (follower_) return follower_->redirect();
  if (meeting_.dialer().is_joining()) return Busy{};  // or two doctors could each join the other
  if (size() >= limits::members) return Refuse{Objection::full};
  // Only a group that may have to meet again goes on listening once it has everyone.
  if (self_.launch.outlives_losses() &&
      std::cmp_greater_equal(size(), expected_count(roster()).value_or(limits::members)))
    return Refuse{Objection::complete};
  return Admit{.longest_pause = options_.longest_pause};
}

bool Group::has_vacancy_for(const Candidacy& candidacy) const {
  if (!follower_ || !candidacy.count || candidacy.count != self_.launch.count.value ||
      std::cmp_greater_equal(size(), *candidacy.count))
    return false;
  return candidacy.index ? absent_indexes(roster()).contains(*candidacy.index) : !self_.launch.index.value;
}

void Group::close_listeners(Listeners kept) {
  meeting_.close(kept);
  coordinator_.broadcast(CloseListeners{kept});
}

void Group::on_guest(std::unique_ptr<ControlChannel> channel, Member member) {
  if (follower_) return coordinator_.send_on(std::move(channel), follower_->redirect());
  coordinator_.admit(std::move(channel), std::move(member));
}

void Group::on_master_found(const std::string& id) {
  if (!self_.master_led_to.empty()) return;
  self_.master_led_to = id;
  if (size() == 1) ++own_changes_;
}

void Group::on_admitted(std::unique_ptr<ControlChannel> channel, const std::string& id, const Admit& admit) {
  meeting_.settle();
  follower_ = std::make_unique<Follower>(loop_, std::move(channel), id, self_, responder_, options_.silence,
                                         admit.longest_pause,
                                         Follower::Handlers{[this](const Redirect& redirect) { on_sent_on(redirect); },
                                                            [this](Listeners kept) { meeting_.close(kept); }});
  coordinator_.send_on(follower_->redirect());
}

bool Group::regroup() {
  constexpr int most_regroupings = 3;
  const auto loss = follower_->loss();
  // A coordinator that has shared none has only those that all inherited.
  auto dropouts = follower_->shared().dropouts;
  if (dropouts.empty()) dropouts = coordinator_.dropouts();
  const auto has_dropped_out = [&](const Member& member) {
    return std::ranges::any_of(dropouts, [&](const Dropout& each) { return each.departure.member == member.id; });
  };
  const auto roster = follower_->roster();
  const auto& lost = roster[*position_of(roster, loss->member)];
  // A coordinator that has taken this doctor for dead hangs up on it too, and must not be looked for again.
  const bool was_lost_before = std::ranges::any_of(
      coordinator_.dropouts(), [&](const Dropout& each) { return each.departure.member == lost.id; });
  const auto* successor =
      first_where(roster, [&](const Member& member) { return member.node != lost.node && !has_dropped_out(member); });
  if (successor == nullptr || was_lost_before || !self_.launch.has_master() || ++regroupings_ > most_regroupings)
    return false;

  dropouts.push_back(Dropout::of(lost, loss->how));
  coordinator_.inherit(std::move(dropouts));
  follower_.reset();
  ++own_changes_;
  auto addresses = successor->host.usable_addresses();
  if (const auto& known = successor->control_address; known && successor->host.is_local(*known)) addresses = {*known};
  for (const auto& address : addresses) meeting_.dialer().dial_successor({address, side_port(self_.launch.port.value)});
  return true;
}

void Group::on_sent_on(const Redirect& redirect) {
  follower_.reset();
  ++own_changes_;
  meeting_.dialer().dial_doctor(redirect.id, redirect.endpoints);
}

}  // namespace ddpdoctor
