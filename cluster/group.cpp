#include "cluster/group.h"

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {

Group::Group(EventLoop& loop, Member self, GroupOptions options, Responder& responder)
    : loop_(loop),
      self_(std::move(self)),
      options_(std::move(options)),
      responder_(responder),
      coordinator_(self_, responder, options_.silence),
      meeting_(loop, self_, options_.token, options_.timeout,
               {[this] { return verdict_for_caller(); },
                [this](std::unique_ptr<Link> link, Member member) { on_guest(std::move(link), std::move(member)); }},
               {[this](const std::string& id) { on_master_found(id); },
                [this](std::unique_ptr<Link> link, const std::string& id, const Admit& admit) {
                  on_admitted(std::move(link), id, admit);
                }}) {}

Message Group::verdict_for_caller() {
  if (follower_) return follower_->redirect();
  if (meeting_.seeker().is_joining()) return Busy{};  // or two doctors could each join the other
  if (size() >= limits::members) return Refuse{"the group is full"};
  return Admit{.longest_pause = options_.longest_pause};
}

void Group::on_guest(std::unique_ptr<Link> link, Member member) {
  if (follower_) return coordinator_.send_on(std::move(link), follower_->redirect());
  coordinator_.admit(std::move(link), std::move(member));
}

void Group::on_master_found(const std::string& id) {
  if (!self_.master_led_to.empty()) return;
  self_.master_led_to = id;
  if (size() == 1) ++own_changes_;
}

void Group::on_admitted(std::unique_ptr<Link> link, const std::string& id, const Admit& admit) {
  meeting_.settle();
  follower_ = std::make_unique<Follower>(
      loop_, std::move(link), id, self_, responder_, options_.silence, admit.longest_pause,
      Follower::Handlers{[this](const Redirect& redirect) { on_sent_on(redirect); }, [this] { meeting_.close(); }});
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
  for (const auto& address : addresses) meeting_.seeker().seek_master({address, side_port(self_.launch.port.value)});
  return true;
}

void Group::on_sent_on(const Redirect& redirect) {
  follower_.reset();
  ++own_changes_;
  meeting_.seeker().seek_doctor(redirect.id, redirect.endpoints);
}

}  // namespace ddpdoctor
