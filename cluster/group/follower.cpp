#include "cluster/group/follower.h"

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {

Follower::Follower(EventLoop& loop, std::unique_ptr<ControlChannel> channel, std::string coordinator_id,
                   const Member& self, Responder& responder, Duration silence, Duration longest_pause,
                   Handlers handlers)
    : channel_(std::move(channel)),
      coordinator_at_(channel_->far_end()),
      coordinator_id_(std::move(coordinator_id)),
      own_id_(self.id),
      responder_(responder),
      longest_pause_(std::min(longest_pause, 5 * limits::longest_wait)),
      handlers_(std::move(handlers)),
      deadline_(loop) {
  members_[self.id] = self;
  // Until it introduces itself, its address is the only name that it has.
  members_[coordinator_id_] = {.id = coordinator_id_,
                               .host = {.hostname = coordinator_at_.address.text(), .identity = coordinator_id_}};
  channel_->set_handlers(
      {[this](Message message) { on_message(std::move(message)); }, [this](Leaving how) { lose(how); }});
  channel_->set_limit(frame_limits::from_coordinator);
  channel_->keep_alive(silence);
  Introduce introduction{self};
  introduction.member.coordinator_address = coordinator_at_.address;
  channel_->send(introduction);
  await_next_message();
}

void Follower::send(const Message& message) {
  if (channel_) channel_->send(message);
}

Redirect Follower::redirect() const {
  Redirect redirect{.id = coordinator_id_, .endpoints = {coordinator_at_}};
  for (const auto& address : members_.at(coordinator_id_).host.usable_addresses()) {
    if (redirect.endpoints.size() < limits::addresses) add_unique(redirect.endpoints, {address, coordinator_at_.port});
  }
  return redirect;
}

const Member* Follower::member(const std::string& id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

Roster Follower::roster() const {
  Roster members;
  for (const auto& [id, member] : members_) members.push_back(member);
  return arranged(std::move(members));
}

RunFacts Follower::facts() const {
  if (has_final_facts_) return shared_;
  const bool is_current = shared_.roster.size() == size() || !shared_.dropouts.empty();
  RunFacts facts = is_current ? shared_ : RunFacts{{.roster = roster()}};
  facts.coordinator = position_of(facts.roster, coordinator_id_).value_or(0);
  if (lost_) facts.departures.push_back({coordinator_id_, *lost_});
  return facts;
}

void Follower::await_next_message() {
  deadline_.start(longest_pause_, [this] { lose(Leaving::froze); });
}

void Follower::on_message(Message message) {
  await_next_message();
  const auto on_arrivals = [&](Arrivals& arrivals) {
    for (auto& member : arrivals.members) {
      if (!is_plausible(member) || size() > limits::members) return lose(Leaving::garbled);
      const auto id = member.id;
      members_[id] = std::move(member);
    }
  };
  const auto on_ask = [&](Ask& ask) {
    responder_.handle(ask.request,
                      [this, number = ask.number](Answer answer) { send(Reply{number, std::move(answer)}); });
  };
  const auto on_share = [&](Share& share) {
    if (has_final_facts_) return;
    if (!is_consistent(share.facts) || !position_of(share.facts.roster, own_id_)) return lose(Leaving::garbled);
    shared_ = std::move(share.facts);
    has_final_facts_ = share.is_final;
    if (shared_.bench) steps_ = planned_steps(shared_.roster, *shared_.bench);
    ++shares_;
  };
  const auto on_progress = [&](ProgressNews& news) {
    if (has_final_facts_) return;
    if (shared_.bench || !shared_.training.empty()) ++shares_;
    if (news.training && !shared_.training.empty()) shared_.training.back().progress = *news.training;
    if (!news.row || !shared_.bench) return;
    auto& rows = shared_.bench->rows;
    const bool is_next = rows.size() < steps_.size() && news.row->step == steps_[rows.size()];
    if (!is_next || !is_consistent(*news.row, total_ranks(shared_.roster))) return lose(Leaving::garbled);
    rows.push_back(std::move(*news.row));
  };
  const auto on_redirect = [on_sent_on = handlers_.on_sent_on](Redirect& redirect) { on_sent_on(redirect); };
  std::visit(Overloaded{on_arrivals, on_ask, on_share, on_progress, on_redirect,
                        [&](DropWork& /*signal*/) { responder_.drop_work(); },
                        [&](CloseListeners& order) { handlers_.on_close_listeners(order.kept); },
                        [&](auto& /*out_of_place*/) { lose(Leaving::garbled); }},
             message);
}

void Follower::lose(Leaving how) {
  if (!lost_) lost_ = how;
  channel_.reset();
  deadline_.cancel();
  responder_.drop_work();
}

}  // namespace ddpdoctor
