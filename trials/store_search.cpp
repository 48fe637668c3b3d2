#include "trials/store_search.h"

#include <algorithm>
#include <utility>

#include "cluster/launch/url.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

PortState open_port(Inquiry& inquiry, Position member, Port port, bool or_next_free = false) {
  return inquiry.collect<PortState>({inquiry.ask(member, OpenPortRequest{port, or_next_free})}).front();
}

// Where the job's own settings are tried, each member dials its own port, which NAT may map to the server's.
Port port_to_dial(const Roster& roster, const StoreTrial& trial) {
  const bool unchanged = trial.host.empty() && trial.port.port == roster[trial.server].launch.port.value;
  return unchanged ? Port{} : trial.port.port;
}

// The addresses by which the others might reach a member, the likeliest first.
Strings addresses_to_try(const Roster& roster, const Member& member) {
  constexpr std::size_t most = 3;
  if (node_names(roster).size() == 1 && has_quorum(roster)) return {IpAddress::loopback().text()};
  Strings addresses;
  if (member.control_address) addresses.push_back(member.control_address->text());
  for (const auto& address : member.host.usable_addresses()) {
    if (addresses.size() < most) add_unique(addresses, address.text());
  }
  return addresses;
}

std::vector<StoreTrial> other_masters(Inquiry& inquiry, const StoreTrial& first, Position opener) {
  const auto& server = inquiry.roster()[first.server];
  if (server.launch.agent_store || server.launch.launcher == Launcher::alone) return {};
  const Port port = first.port.port;
  const Port next = port < 1024 || port == UINT16_MAX ? default_master_port : static_cast<Port>(port + 1);
  // The side port is the one that is known to pass a firewall, if the doctors met on it.
  const std::vector ports{first.port, open_port(inquiry, opener, next, true),
                          open_port(inquiry, opener, side_port(port))};
  Strings hosts{""};
  if (server.launch.is_numbered()) append(hosts, addresses_to_try(inquiry.roster(), server));
  std::vector<StoreTrial> trials;
  for (const auto& host : hosts) {
    for (const auto& state : ports) {
      if (state.listening && (!host.empty() || state.port != port)) trials.push_back({first.server, host, state});
    }
  }
  return trials;
}

// The trial of whichever name comes first once `local_addrs` are applied.
StoreTrial published_trial(Inquiry& inquiry, const std::vector<Profile>& profiles, Strings local_addrs) {
  StoreTrial trial{.local_addrs = std::move(local_addrs)};
  for (Position i = 0; i < profiles.size(); ++i) {
    const bool changed = !trial.local_addrs.empty() && !trial.local_addrs[i].empty();
    auto name = changed ? trial.local_addrs[i] : published_name(inquiry.roster()[i], profiles[i]);
    if (i > 0 && name >= trial.host) continue;
    trial.server = i;
    trial.host = std::move(name);
  }
  trial.port = open_port(inquiry, trial.server, 0);
  return trial;
}

std::vector<StoreTrial> other_published_names(Inquiry& inquiry, const std::vector<Profile>& profiles, Position first) {
  const auto& roster = inquiry.roster();
  std::vector<StoreTrial> trials;
  for (const auto& address : addresses_to_try(roster, roster[first])) {
    Strings local_addrs(roster.size());
    local_addrs[first] = address;
    trials.push_back(published_trial(inquiry, profiles, local_addrs));
  }
  Strings everywhere;
  for (const auto& member : roster) {
    const auto addresses = addresses_to_try(roster, member);
    everywhere.push_back(addresses.empty() ? "" : addresses.front());
  }
  trials.push_back(published_trial(inquiry, profiles, everywhere));
  return trials;
}

}  // namespace

StoreAttempt::StoreAttempt(Inquiry& inquiry, StoreTrial trial)
    : inquiry_(&inquiry),
      trial_(std::move(trial)),
      reaches_(inquiry.ask_all(ReachRequest{trial_.host, port_to_dial(inquiry.roster(), trial_),
                                            inquiry.patience_left(), trial_.port.listening})) {}

bool StoreAttempt::has_passed() { return has_ended() && passed(inquiry_->roster(), result()); }

const StoreTrial& StoreAttempt::result() {
  if (trial_.reaches.empty()) trial_.reaches = inquiry_->collect(reaches_);
  return trial_;
}

std::optional<StoreSearch> StoreSearch::for_master(Inquiry& inquiry) {
  const auto& roster = inquiry.roster();
  auto server = store_server(roster);
  if (!server || !roster[*server].launch.uses_tcp_store()) return std::nullopt;
  const auto& launch = roster[*server].launch;
  // On the coordinator's host, it is the coordinator that holds the port.
  const auto opener = roster[inquiry.coordinator()].node == roster[*server].node ? inquiry.coordinator() : *server;
  StoreTrial first{.server = *server,
                   .port = launch.agent_store ? PortState{.port = launch.port.value}
                                              : open_port(inquiry, opener, launch.port.value)};
  // Nobody has chosen a port, so any will do. What holds the usual one is still worth knowing.
  if (launch.launcher == Launcher::alone && !first.port.listening) {
    const auto holder = first.port.holder;
    first.port = open_port(inquiry, opener, launch.port.value, true);
    if (first.port.listening) first.port.holder = holder;
  }
  return StoreSearch(inquiry, first, [&inquiry, first, opener] { return other_masters(inquiry, first, opener); });
}

std::optional<StoreSearch> StoreSearch::for_published_name(Inquiry& inquiry, const std::vector<Profile>& profiles) {
  const auto& roster = inquiry.roster();
  const auto is_c10d = [](const Member& member) { return member.launch.launcher == Launcher::torchrun_c10d; };
  const auto is_unknown = [](const Profile& profile) { return !profile.own_name || profile.own_name->timed_out; };
  // While a node is absent, it may be the one whose name comes first.
  if (!std::ranges::all_of(roster, is_c10d) || std::ranges::any_of(profiles, is_unknown) || !has_quorum(roster)) {
    return std::nullopt;
  }
  const auto first = published_trial(inquiry, profiles, {});
  return StoreSearch(inquiry, first,
                     [&inquiry, profiles, first] { return other_published_names(inquiry, profiles, first.server); });
}

void StoreSearch::hedge() {
  if (!alternatives_ || first_.has_passed()) return;
  for (auto& trial : std::exchange(alternatives_, nullptr)()) others_.emplace_back(*inquiry_, std::move(trial));
}

void StoreSearch::finish(std::optional<StoreTrial>& first, std::optional<StoreTrial>& remedy) {
  first = first_.result();
  if (first_.has_passed()) return;
  hedge();
  await_first_success(*inquiry_, others_);
  if (auto* best = first_where(others_, [](StoreAttempt& attempt) { return attempt.has_passed(); })) {
    remedy = best->result();
  }
}

}  // namespace ddpdoctor
