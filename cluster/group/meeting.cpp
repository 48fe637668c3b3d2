#include "cluster/group/meeting.h"

#include <algorithm>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

// Held by the doctor that has `port` as its side port.
Fd try_side_port_lock(Port port) { return try_host_lock(fmt::format("ddpdoctor side port {}", port)); }

// Held by the one doctor of a group that listens on this host.
Fd try_group_lock(Port job_port, const Affiliation& affiliation) {
  return try_host_lock(fmt::format("ddpdoctor {} {}", job_port, affiliation.group_name()));
}

std::string short_name(const std::string& name) { return lower_case(name.substr(0, name.find('.'))); }

bool is_on_link(const Host& host, const IpAddress& address) {
  return std::ranges::any_of(host.interfaces, [&](const Interface& interface) {
    return std::ranges::any_of(interface.addresses, [&](const InterfaceAddress& own) { return own.covers(address); });
  });
}

}  // namespace

Meeting::Meeting(EventLoop& loop, const Member& self, const std::string& token, const Affiliation& affiliation,
                 Duration timeout, Door::Handlers door_handlers, Seeker::Handlers seeker_handlers)
    : loop_(loop),
      self_(self),
      own_{self.id,
           self.launch.has_master() ? self.launch.port.value : Port{},
           token,
           affiliation,
           {self.launch.index.value, self.launch.count.value}},
      timeout_(timeout),
      door_(loop, own_, std::move(door_handlers)),
      seeker_(loop, own_, std::move(seeker_handlers)),
      listen_timer_(loop),
      job_port_timer_(loop),
      lookup_timer_(loop) {
  const auto& launch = self.launch;
  if (!launch.store_file.empty()) keep_card();
  if (!launch.has_master() || launch.launcher == Launcher::alone) return;
  listen();
  lookup_.emplace(loop_, launch.host.value, timeout_, [this](Lookup lookup) { on_lookup(std::move(lookup)); });
}

void Meeting::on_lookup(Lookup lookup) {
  const auto& launch = self_.launch;
  if (!master_ || !lookup.addresses.empty()) master_ = std::move(lookup);
  if (!self_.master_led_to.empty()) return;
  listen();
  for (const auto& address : master_->addresses) {
    if (!launch.spares_job_port()) seeker_.seek_master({address, launch.port.value});
    seeker_.seek_master({address, side_port(launch.port.value)});
  }
  // The name of a pod or a container may appear, or move, only once that has started.
  lookup_timer_.start(master_->addresses.empty() ? 500ms : 2s, [this] {
    lookup_.emplace(loop_, self_.launch.host.value, timeout_, [this](Lookup next) { on_lookup(std::move(next)); });
  });
}

void Meeting::listen() {
  listen_timer_.start(100ms, [this] { listen(); });
  if (!group_lock_) group_lock_ = try_group_lock(own_.job_port, own_.affiliation);
  if (!group_lock_) return;
  // One doctor a host takes both ports; otherwise two could take one each, and each find itself. Once the other has
  // turned this one away, that is as it should be.
  if (!host_lock_) host_lock_ = try_host_lock(fmt::format("ddpdoctor {}", own_.job_port));
  if (host_lock_) open_side_port();
  if (!host_lock_ && !seeker_.refusal()) return;
  if (!needs_job_port_ || self_.launch.spares_job_port() || self_.launch.count.value == 1) return;
  is_on_master_node() ? void(door_.open(own_.job_port)) : try_for_nat();
}

bool Meeting::is_on_master_node() const {
  if (self_.launch.index.value == 0 || self_.master_led_to == self_.id || is_behind_nat_) return true;
  if (!master_) return false;
  // Others may resolve this host's name although it can't.
  if (master_->addresses.empty()) return short_name(master_->name) == short_name(self_.host.hostname);
  return std::ranges::any_of(master_->addresses, [&](const IpAddress& a) { return self_.host.is_local(a); });
}

// Behind NAT nobody owns the address, and with no ranks any node may be the one. Where a router leads to a closed port,
// that may be this node's, so it is opened for the length of one connection.
void Meeting::try_for_nat() {
  constexpr Duration time_to_answer = 250ms;
  if (self_.launch.index.value || !self_.master_led_to.empty() || nat_trial_ || Clock::now() < next_nat_trial_) return;
  const auto knocks = knocks_at(own_.job_port);
  const auto* refused = first_where(knocks, [&](const Knock& knock) {
    return knock.contact == Contact::refused && !is_on_link(self_.host, knock.to.address);
  });
  if (refused == nullptr || !door_.open(own_.job_port).listening) return;
  next_nat_trial_ = Clock::now() + 2s;
  nat_trial_.emplace(loop_, refused->to, Knocker::Options{time_to_answer, control_segments},
                     [this](const Knocker::Outcome& outcome) {
                       is_behind_nat_ = outcome.greeting.id == self_.id;
                       if (!is_behind_nat_) door_.close(own_.job_port);
                       nat_trial_.reset();
                     });
}

Meeting::Claim Meeting::claim_of(const Affiliation& caller) const {
  if (caller.master == own_.affiliation.master || is_on_master_node()) return Claim::same_master;
  if (!master_ && seeking_) return Claim::not_known_yet;
  return try_group_lock(own_.job_port, caller) ? Claim::other_master : Claim::other_group_here;
}

void Meeting::open_side_port() {
  if (side_port_lock_) return;
  const Port port = side_port(self_.launch.port.value);
  if (auto lock = try_side_port_lock(port); lock && door_.open(port).listening) side_port_lock_ = std::move(lock);
}

void Meeting::await_job_port(const Callback& open, Instant deadline) {
  // Kept until the port is open, so that the other group can't take it in between.
  const auto lock = try_side_port_lock(self_.launch.port.value);
  if (lock || Clock::now() >= deadline) return open();
  job_port_timer_.start(50ms, [this, open, deadline] { await_job_port(open, deadline); });
}

void Meeting::keep_card() {
  own_card_ = {.id = self_.id, .hostname = self_.host.hostname, .is_first_rank = self_.launch.index.value == 0};
  const Port port = door_.open(0).port;
  auto addresses = self_.host.usable_addresses();
  addresses.resize(std::min(addresses.size(), limits::addresses - 1));
  addresses.push_back(IpAddress::loopback());
  for (const auto& address : addresses) own_card_.endpoints.push_back({address, port});
  card_keeper_ = std::make_unique<CardKeeper>(loop_, self_.launch.store_file, own_card_,
                                              [this](const std::vector<Card>& cards) { on_cards(cards); });
}

void Meeting::on_cards(const std::vector<Card>& cards) {
  constexpr std::size_t most_dialled = 8;
  if (!seeking_) return;
  for (const auto& old : cards_) {
    if (std::ranges::count(cards, old.id, &Card::id) == 0) seeker_.forget_doctor(old.id);
  }
  cards_ = cards;
  std::ranges::sort(cards_, [](const Card& a, const Card& b) { return a.held != b.held ? a.held : a.comes_before(b); });
  std::size_t dialled = 0;
  for (auto& card : cards_) {
    if (card.hostname != self_.host.hostname) {
      std::erase_if(card.endpoints, [&](const Endpoint& endpoint) { return self_.host.is_local(endpoint.address); });
    }
    if (card.comes_before(own_card_) && dialled++ < most_dialled) seeker_.seek_doctor(card.id, card.endpoints);
  }
}

void Meeting::settle() {
  seeking_ = false;
  seeker_.stop();
  listen_timer_.cancel();
  job_port_timer_.cancel();
  lookup_timer_.cancel();
  lookup_.reset();
  nat_trial_.reset();
  door_.close(self_.launch.port.value);
}

void Meeting::close(Doors kept) {
  if (kept != Doors::none) {
    if (kept == Doors::side_port) needs_job_port_ = false;
    std::vector<Port> ports{side_port(own_.job_port)};
    if (card_keeper_) ports.push_back(own_card_.endpoints.front().port);
    if (needs_job_port_ && seeking_ && is_on_master_node()) ports.push_back(own_.job_port);
    return door_.close_all_but(ports);
  }
  settle();
  door_.close_all();
  group_lock_ = Fd();
  host_lock_ = Fd();
  side_port_lock_ = Fd();
  card_keeper_.reset();
}

std::vector<Knock> Meeting::knocks_at(Port port) const {
  std::vector<Knock> knocks;
  for (const auto& address : master_.value_or(Lookup{}).addresses) {
    if (auto knock = seeker_.last_knock({address, port})) knocks.push_back(std::move(*knock));
  }
  return knocks;
}

Approach Meeting::approach() const {
  const auto& launch = self_.launch;
  Approach approach;
  if (const auto& refusal = seeker_.refusal(); refusal && self_.master_led_to != self_.id) {
    approach.refusal = refusal->reason;
    approach.objection = refusal->objection;
  }
  if (lookup_) {
    approach.job_port = {master_.value_or(timed_out_lookup(launch.host.value, since(start_))),
                         knocks_at(launch.port.value)};
    approach.side_port = knocks_at(side_port(launch.port.value));
  }
  for (const auto& card : cards_) {
    if (!card.held) continue;
    Reach reach;
    for (const auto& endpoint : card.endpoints)
      reach.knocks.push_back(seeker_.last_knock(endpoint).value_or(Knock{endpoint}));
    approach.unreached_cards[card.hostname] = reach.knocks.empty() ? Knock{} : *reach.decisive();
    if (approach.unreached_cards.size() >= limits::addresses) break;
  }
  return approach;
}

bool Meeting::is_hopeless() const {
  if (seeker_.has_given_up()) return true;
  if (card_keeper_) return false;
  if (!self_.launch.has_master()) return true;
  if (master_ && master_->addresses.empty() && !master_->timed_out) {
    // If the name is this host's own, others that do resolve it may still come.
    return !self_.host.names_come_late && short_name(master_->name) != short_name(self_.host.hostname);
  }
  // Rank 0 may be alone in resolving the name wrongly, and must be there for the others.
  if (self_.launch.index.value == 0 && !IpAddress::parse(self_.launch.host.value)) return false;
  // A refusal ends when the master starts, but a missing route doesn't.
  const auto knocks = knocks_at(side_port(self_.launch.port.value));
  return !knocks.empty() && std::ranges::all_of(knocks, [](const Knock& k) { return k.contact == Contact::no_route; });
}

}  // namespace ddpdoctor
