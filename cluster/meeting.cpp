#include "cluster/meeting.h"

#include <algorithm>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/text.h"

namespace ddpdoctor {
namespace {

// Held by the doctor that has `port` as its side port.
Fd try_side_port_lock(Port port) { return try_host_lock(fmt::format("ddpdoctor side port {}", port)); }

}  // namespace

Meeting::Meeting(EventLoop& loop, const Member& self, const std::string& token, Duration timeout,
                 Door::Handlers door_handlers, Seeker::Handlers seeker_handlers)
    : loop_(loop),
      self_(self),
      own_{self.id, self.launch.has_master() ? self.launch.port.value : Port{}, token},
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
  constexpr Duration time_to_find_the_master = 300ms;
  const auto& launch = self_.launch;
  listen_timer_.start(100ms, [this] { listen(); });
  // One doctor a host takes both ports; otherwise two could take one each, and each find itself.
  if (!host_lock_) host_lock_ = try_host_lock(fmt::format("ddpdoctor {}", own_.job_port));
  if (!host_lock_) return;
  open_side_port();
  const bool owns_address =
      master_ && std::ranges::any_of(master_->addresses, [&](const IpAddress& a) { return self_.host.is_local(a); });
  // Behind NAT nobody owns the address, and with no ranks any node may be the one.
  const bool may_be_behind_nat = !launch.index.value && since(start_) > time_to_find_the_master;
  if (!launch.spares_job_port() && (launch.index.value == 0 || owns_address || may_be_behind_nat))
    door_.open(launch.port.value);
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
  door_.close(self_.launch.port.value);
}

void Meeting::close() {
  settle();
  door_.close_all();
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
  Approach approach{.refusal = seeker_.refusal()};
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
  if (!seeker_.refusal().empty()) return true;
  if (card_keeper_) return false;
  if (!self_.launch.has_master()) return true;
  if (master_ && master_->addresses.empty() && !master_->timed_out) {
    // If the name is this host's own, others that do resolve it may still come.
    const auto short_name = [](const std::string& name) { return lower_case(name.substr(0, name.find('.'))); };
    return !self_.host.names_come_late && short_name(master_->name) != short_name(self_.host.hostname);
  }
  // Rank 0 may be alone in resolving the name wrongly, and must be there for the others.
  if (self_.launch.index.value == 0 && !IpAddress::parse(self_.launch.host.value)) return false;
  // A refusal ends when the master starts, but a missing route doesn't.
  const auto knocks = knocks_at(side_port(self_.launch.port.value));
  return !knocks.empty() && std::ranges::all_of(knocks, [](const Knock& k) { return k.contact == Contact::no_route; });
}

}  // namespace ddpdoctor
