#include "cluster/group/coordinator.h"

#include <algorithm>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// Each end of a control channel, as the other end saw it.
void note_addresses(const ControlChannel& channel, Member& self, Member& guest) {
  const auto seen = channel.far_end().address;
  if (seen.is_routable()) guest.control_address = seen;
  if (const auto own = channel.near_end().address; !self.control_address && own.is_routable())
    self.control_address = own;

  const auto dialled = guest.coordinator_address.value_or(IpAddress{});
  const bool is_forwarded = dialled.is_routable() && !self.host.is_local(dialled);
  if (is_forwarded && !self.outside_address) self.outside_address = dialled;
  // Docker and WSL forward a port by a proxy next door, whose address says nothing about the guest.
  const auto is_next_door = [&](const Interface& interface) { return interface.is_on_link(seen); };
  const bool is_of_a_proxy = is_forwarded && std::ranges::any_of(self.host.interfaces, is_next_door);
  guest.outside_address =
      seen.is_routable() && !guest.host.is_local(seen) && !is_of_a_proxy ? std::optional(seen) : std::nullopt;
}

}  // namespace

Coordinator::Coordinator(Member& self, Responder& own_responder, Duration silence)
    : self_(self), own_responder_(own_responder), silence_(silence) {}

void Coordinator::admit(std::unique_ptr<ControlChannel> channel, Member member) {
  const auto id = member.id;
  if (this->member(id) != nullptr || guests_.size() + 1 >= limits::members) return;
  if (std::ranges::any_of(dropouts_, [&](const Dropout& each) { return each.departure.member == id; })) return;
  const auto known = std::pair(self_.control_address, self_.outside_address);
  note_addresses(*channel, self_, member);
  Arrivals news{{member}};
  if (known != std::pair(self_.control_address, self_.outside_address)) news.members.push_back(self_);
  broadcast(news);
  channel->set_handlers({[this, id](Message message) { on_message(id, std::move(message)); },
                         [this, id](Leaving how) { lose(id, how); }});
  channel->set_limit(frame_limits::from_member);
  channel->keep_alive(silence_);
  auto& guest = guests_[id] = {std::move(member), std::move(channel)};
  guest.channel->send(Arrivals{roster()});
  ++revision_;
}

void Coordinator::send_on(const Redirect& redirect) {
  drop_work();
  for (auto& [id, guest] : guests_) send_on(std::move(guest.channel), redirect);
  guests_.clear();
  excused_ = 0;
  departures_.clear();
  ++revision_;
}

void Coordinator::send_on(std::unique_ptr<ControlChannel> channel, const Redirect& redirect) {
  if (!channel || sent_on_.size() >= limits::members) return;
  channel->set_handlers({[](const Message& /*late*/) {}, [](Leaving /*expected*/) {}});
  channel->send(redirect);
  sent_on_.push_back(std::move(channel));
}

Roster Coordinator::roster() const {
  Roster members{self_};
  for (const auto& [id, guest] : guests_) {
    if (!guest.is_excused) members.push_back(guest.member);
  }
  return closed_up(arranged(std::move(members)), dropouts_);
}

const Member* Coordinator::member(const std::string& id) const {
  if (id == self_.id) return &self_;
  const auto found = guests_.find(id);
  return found == guests_.end() ? nullptr : &found->second.member;
}

void Coordinator::ask(const std::string& id, const Request& request, Responder::Respond respond) {
  const auto number = ++requests_made_;
  open_requests_[number] = {id, std::move(respond)};
  if (id == self_.id) {
    own_responder_.handle(request, [this, number](Answer answer) { on_reply(self_.id, {number, std::move(answer)}); });
  } else if (const auto& channel = guests_.at(id).channel) {
    channel->send(Ask{number, request});
  }
}

void Coordinator::drop_work() {
  open_requests_.clear();
  own_responder_.drop_work();
  broadcast(DropWork{});
}

void Coordinator::give_up_on_debtors() {
  for (const auto& [number, request] : open_requests_) note_departure(request.member, Leaving::froze);
}

void Coordinator::broadcast(const Message& message) {
  if (guests_.empty()) return;
  const auto frame = ControlChannel::frame(message);
  for (const auto& [id, guest] : guests_) {
    if (guest.channel) guest.channel->send(frame);
  }
}

void Coordinator::note_departure(const std::string& id, Leaving how) {
  if (std::ranges::count(departures_, id, &Departure::member) == 0) departures_.push_back({id, how});
}

void Coordinator::excuse_departed() {
  const auto named = roster();
  for (const auto& [id, how] : std::exchange(departures_, {})) {
    auto& guest = guests_.at(id);
    guest.member.node = named[*position_of(named, id)].node;
    dropouts_.push_back(Dropout::of(guest.member, how));
    guest.channel.reset();
    guest.is_excused = true;
    ++excused_;
  }
  ++revision_;
}

bool Coordinator::all_reports_written() const {
  return std::ranges::all_of(guests_,
                             [](const auto& entry) { return entry.second.report_written || !entry.second.channel; });
}

void Coordinator::on_message(const std::string& id, Message message) {
  std::visit(Overloaded{[&](Reply& reply) { on_reply(id, std::move(reply)); },
                        [&](StopWaiting& /*signal*/) { told_to_stop_waiting_ = true; },
                        [&](Interrupted& signal) { note_departure(id, signal.how); },
                        [&](ReportWritten& /*signal*/) { guests_.at(id).report_written = true; },
                        [&](auto& /*out_of_place*/) { lose(id, Leaving::garbled); }},
             message);
}

void Coordinator::on_reply(const std::string& id, Reply reply) {
  const auto found = open_requests_.find(reply.number);
  if (found == open_requests_.end() || found->second.member != id) return;
  open_requests_.extract(found).mapped().respond(std::move(reply.answer));
}

void Coordinator::lose(const std::string& id, Leaving how) {
  note_departure(id, how);
  guests_.at(id).channel.reset();
}

}  // namespace ddpdoctor
