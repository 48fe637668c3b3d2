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

const std::string& meeting_host(const Launch& launch) {
  return launch.meeting_host.empty() ? launch.host.value : launch.meeting_host;
}

std::string short_name(const std::string& name) { return lower_case(name.substr(0, name.find('.'))); }

bool is_on_link(const Host& host, const IpAddress& address) {
  return std::ranges::any_of(host.interfaces, [&](const Interface& interface) {
    return std::ranges::any_of(interface.addresses, [&](const InterfaceAddress& own) { return own.covers(address); });
  });
}

}  // namespace

Meeting::Meeting(EventLoop& loop, const Member& self, const std::string& token, const Affiliation& affiliation,
                 Duration timeout, JoinListener::Handlers listener_handlers, Dialer::Handlers dialer_handlers)
    : loop_(loop),
      self_(self),
      own_{self.id,
           self.launch.has_master() ? self.launch.port.value : Port{},
           token,
           affiliation,
           {self.launch.index.value, self.launch.count.value}},
      timeout_(timeout),
      listener_(loop, own_, std::move(listener_handlers)),
      dialer_(loop, own_, std::move(dialer_handlers)),
      listen_timer_(loop),
      job_port_timer_(loop),
      lookup_timer_(loop) {
  const auto& launch = self.launch;
  if (!launch.store_file.empty()) watch_store();
  if (!launch.has_master() || launch.launcher == Launcher::alone) return;
  listen();
  lookup_.emplace(loop_, meeting_host(launch), timeout_, [this](Lookup lookup) { on_lookup(std::move(lookup)); });
}

void Meeting::on_lookup(Lookup lookup) {
  const auto& launch = self_.launch;
  if (!master_ || !lookup.addresses.empty()) master_ = std::move(lookup);
  if (!self_.master_led_to.empty()) return;
  listen();
  for (const auto& address : master_->addresses) {
    if (!launch.spares_job_port()) dialer_.dial_master({address, launch.port.value});
    dialer_.dial_master({address, side_port(launch.port.value)});
  }
  // The name of a pod or a container may appear, or move, only once that has started.
  lookup_timer_.start(master_->addresses.empty() ? 500ms : 2s, [this] {
    lookup_.emplace(loop_, meeting_host(self_.launch), timeout_, [this](Lookup next) { on_lookup(std::move(next)); });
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
  if (!host_lock_ && !dialer_.refusal()) return;
  if (!needs_job_port_ || self_.launch.spares_job_port() || self_.launch.count.value == 1) return;
  is_on_master_node() ? void(listener_.open(own_.job_port)) : try_for_nat();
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
  const auto connections = connections_at(own_.job_port);
  const auto* refused = first_where(connections, [&](const ConnectAttempt& connection) {
    return connection.contact == Contact::refused && !is_on_link(self_.host, connection.to.address);
  });
  if (refused == nullptr || !listener_.open(own_.job_port).listening) return;
  next_nat_trial_ = Clock::now() + 2s;
  nat_trial_.emplace(loop_, refused->to, Connector::Options{time_to_answer, control_segments},
                     [this](const Connector::Outcome& outcome) {
                       is_behind_nat_ = outcome.greeting.id == self_.id;
                       if (!is_behind_nat_) listener_.close(own_.job_port);
                       nat_trial_.reset();
                     });
}

Meeting::Claim Meeting::claim_of(const Affiliation& caller) const {
  if (caller.master == own_.affiliation.master || is_on_master_node()) return Claim::same_master;
  if (!master_ && is_dialing_) return Claim::not_known_yet;
  return try_group_lock(own_.job_port, caller) ? Claim::other_master : Claim::other_group_here;
}

void Meeting::open_side_port() {
  if (side_port_lock_) return;
  const Port port = side_port(self_.launch.port.value);
  if (auto lock = try_side_port_lock(port); lock && listener_.open(port).listening) side_port_lock_ = std::move(lock);
}

void Meeting::await_job_port(const Callback& open, Instant deadline) {
  // Kept until the port is open, so that the other group can't take it in between.
  const auto lock = try_side_port_lock(self_.launch.port.value);
  if (lock || Clock::now() >= deadline) return open();
  job_port_timer_.start(50ms, [this, open, deadline] { await_job_port(open, deadline); });
}

void Meeting::watch_store() {
  own_file_ = {.id = self_.id, .hostname = self_.host.hostname, .is_first_rank = self_.launch.index.value == 0};
  const Port port = listener_.open(0).port;
  auto addresses = self_.host.usable_addresses();
  addresses.resize(std::min(addresses.size(), limits::addresses - 1));
  addresses.push_back(IpAddress::loopback());
  for (const auto& address : addresses) own_file_.endpoints.push_back({address, port});
  store_watcher_ =
      std::make_unique<StoreWatcher>(loop_, self_.launch.store_file, own_file_,
                                     [this](const std::vector<PeerFile>& peer_files) { on_peer_files(peer_files); });
}

void Meeting::on_peer_files(const std::vector<PeerFile>& peer_files) {
  constexpr std::size_t most_dialled = 8;
  if (!is_dialing_) return;
  for (const auto& old : peer_files_) {
    if (std::ranges::count(peer_files, old.id, &PeerFile::id) == 0) dialer_.forget_doctor(old.id);
  }
  peer_files_ = peer_files;
  std::ranges::sort(peer_files_,
                    [](const PeerFile& a, const PeerFile& b) { return a.held != b.held ? a.held : a.comes_before(b); });
  std::size_t dialled = 0;
  for (auto& peer_file : peer_files_) {
    if (peer_file.hostname != self_.host.hostname) {
      std::erase_if(peer_file.endpoints,
                    [&](const Endpoint& endpoint) { return self_.host.is_local(endpoint.address); });
    }
    if (peer_file.comes_before(own_file_) && dialled++ < most_dialled)
      dialer_.dial_doctor(peer_file.id, peer_file.endpoints);
  }
}

void Meeting::settle() {
  is_dialing_ = false;
  dialer_.stop();
  listen_timer_.cancel();
  job_port_timer_.cancel();
  lookup_timer_.cancel();
  lookup_.reset();
  nat_trial_.reset();
  listener_.close(self_.launch.port.value);
}

void Meeting::close(Listeners kept) {
  if (kept != Listeners::none) {
    if (kept == Listeners::side_port) needs_job_port_ = false;
    std::vector<Port> ports{side_port(own_.job_port)};
    if (store_watcher_) ports.push_back(own_file_.endpoints.front().port);
    if (needs_job_port_ && is_dialing_ && is_on_master_node()) ports.push_back(own_.job_port);
    return listener_.close_all_but(ports);
  }
  settle();
  listener_.close_all();
  group_lock_ = Fd();
  host_lock_ = Fd();
  side_port_lock_ = Fd();
  store_watcher_.reset();
}

std::vector<ConnectAttempt> Meeting::connections_at(Port port) const {
  std::vector<ConnectAttempt> connections;
  for (const auto& address : master_.value_or(Lookup{}).addresses) {
    if (auto connection = dialer_.last_connection({address, port})) connections.push_back(std::move(*connection));
  }
  return connections;
}

JoinAttempt Meeting::join_attempt() const {
  const auto& launch = self_.launch;
  JoinAttempt join_attempt;
  if (const auto& refusal = dialer_.refusal(); refusal && self_.master_led_to != self_.id) {
    join_attempt.refusal = refusal->reason;
    join_attempt.objection = refusal->objection;
  }
  if (lookup_) {
    join_attempt.job_port = {master_.value_or(timed_out_lookup(launch.host.value, since(start_))),
                             connections_at(launch.port.value)};
    join_attempt.side_port = connections_at(side_port(launch.port.value));
  }
  for (const auto& peer_file : peer_files_) {
    if (!peer_file.held) continue;
    Reach reach;
    for (const auto& endpoint : peer_file.endpoints)
      reach.connections.push_back(dialer_.last_connection(endpoint).value_or(ConnectAttempt{endpoint}));
    join_attempt.unreached_peers[peer_file.hostname] = reach.connections.empty() ? ConnectAttempt{} : *reach.decisive();
    if (join_attempt.unreached_peers.size() >= limits::addresses) break;
  }
  return join_attempt;
}

bool Meeting::is_hopeless() const {
  if (dialer_.has_given_up()) return true;
  if (store_watcher_) return false;
  if (!self_.launch.has_master()) return true;
  if (master_ && master_->addresses.empty() && !master_->timed_out) {
    // If the name is this host's own, others that do resolve it may still come.
    return !self_.host.names_come_late && short_name(master_->name) != short_name(self_.host.hostname);
  }
  // Rank 0 may be alone in resolving the name wrongly, and must be there for the others.
  if (self_.launch.index.value == 0 && !IpAddress::parse(self_.launch.host.value)) return false;
  // A refusal ends when the master starts, but a missing route doesn't.
  const auto connections = connections_at(side_port(self_.launch.port.value));
  return !connections.empty() &&
         std::ranges::all_of(connections, [](const ConnectAttempt& k) { return k.contact == Contact::no_route; });
}

}  // namespace ddpdoctor
