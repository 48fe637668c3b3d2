#include <filesystem>

#include <fmt/format.h>

#include "cli/arguments.h"
#include "cli/group_command.h"
#include "cli/ssh/listed_hosts.h"
#include "cluster/launch/scheduler.h"
#include "cluster/launch/url.h"
#include "cluster/ssh/ssh_pool.h"
#include "diagnosis/judge.h"
#include "system/crypto.h"
#include "system/network/socket.h"
#include "system/text/phrases.h"
#include "system/usage_error.h"
#include "trials/inquiry.h"

namespace ddpdoctor {
namespace {

// The host is empty where it is left to the starter.
HostPort chosen_master(const GroupCommand& command, const Environment& environment) {
  const auto& flags = command.arguments().job_flags;
  const auto usable =
      words("--master --master-addr --master-port --nproc-per-node --backend --device --python --nccl-lib");
  for (const auto& [flag, value] : flags) {
    if (!contains(usable, flag))
      throw UsageError(flag +
                       " doesn't go with a list of hosts, which already sets the number of nodes and their ranks");
  }
  const std::string flag = flags.contains("--master") ? "--master" : "--master-addr";
  auto master = flags.contains(flag) ? parse_host_port(flags.at(flag)) : HostPort{};
  if (!master.error.empty()) throw UsageError(flag + ": " + master.error);
  if (master.port) return master;
  // A check is about the job's port. A smoke test is about the nodes, on which a job may be running.
  const JobFlags variables(environment.begin(), environment.end());
  const int usual = command.tests_nodes() ? port_for_job(random_id()) : default_master_port;
  master.port = flags.contains("--master-port") ? read_count(flags, "--master-port", 1, UINT16_MAX, usual)
                                                : read_count(variables, "MASTER_PORT", 1, UINT16_MAX, usual);
  return master;
}

Strings job_variables(const Environment& environment) {
  Strings variables;
  for (const auto& [name, value] : environment) {
    if (name.starts_with("NCCL_") || name.starts_with("GLOO_")) variables.push_back(fmt::format("{}={}", name, value));
  }
  return variables;
}

std::size_t size_of(const SshPool::RemoteHost& remote) { return remote.facts ? remote.facts->roster.size() : 0; }

// Why a doctor that ran is not in the largest group, in its own words if it had any.
Absentee absence_of(const SshPool::RemoteHost& remote) {
  if (!remote.facts)
    return remote.absence.value_or(Absentee{remote.host.name, AbsenceReason::kept_out, "its doctor did not join"});
  const auto findings = all_findings(*remote.facts);
  return {remote.host.name, AbsenceReason::kept_out,
          findings.empty() ? "its doctor did not join" : findings.front().summary};
}

// What was known before the doctor that would have told the end was lost.
RunFacts cut_off(RunFacts facts, const SshPool& pool) {
  std::set<std::string> lost;
  for (const auto& remote : pool.remotes()) {
    if (remote.absence && remote.absence->why == AbsenceReason::lost) lost.insert(remote.host.name);
  }
  for (const auto& member : facts.roster) {
    if (lost.contains(member.launch.listed_as)) facts.departures.push_back({member.id, Leaving::lost_ssh});
  }
  if (facts.departures.empty()) facts.departures = {{facts.roster[facts.coordinator].id, Leaving::interrupted}};
  return facts;
}

RunFacts facts_of(const SshPool& pool) {
  const auto& remotes = pool.remotes();
  auto facts = std::ranges::max_element(remotes, {}, size_of)->facts.value_or(RunFacts{});
  if (facts.roster.empty() && pool.latest()) facts = cut_off(*pool.latest(), pool);
  std::set<std::string> came;
  for (const auto& member : facts.roster) came.insert(member.launch.listed_as);
  for (const auto& dropout : facts.dropouts) came.insert(dropout.listed_as);
  facts.absentees.clear();
  for (const auto& remote : remotes) {
    if (came.contains(remote.host.name)) continue;
    auto& absence = facts.absentees.emplace_back(absence_of(remote));
    // Without a group that misses it, this is all that is known.
    const bool is_missed = !facts.roster.empty() && !has_quorum(facts.roster) && facts.departures.empty();
    if (absence.why == AbsenceReason::kept_out && !is_missed) absence.why = AbsenceReason::lost;
  }
  return facts;
}

void show(const RemoteNews& news, const Observer& observer) {
  if (const auto* what = std::get_if<std::string>(&news)) observer.on_testing(printable(*what));
  const auto* sent = std::get_if<RemoteFacts>(&news);
  if (sent == nullptr) return;
  const auto& [moment, facts] = *sent;
  if (moment == Moment::interim) observer.on_interim(facts);
  if (moment == Moment::progress) observer.on_progress(facts);
}

class Starting {
 public:
  Starting(const Arguments& arguments, const std::vector<ListedHost>& hosts, const Observer& observer)
      : observer_(observer),
        patience_(Timing{arguments.timeout}.patience()),
        pool_(loop_, hosts, {arguments.timeout, patience_, arguments.has("--copy")},
              [&observer](const RemoteNews& news) { show(news, observer); }) {
    loop_.on_termination_signal([this] {
      is_interrupted_ = true;
      pool_.interrupt();
    });
  }

  // Nothing where it was interrupted before any doctor had an answer. Each host has its own deadlines.
  std::optional<RunFacts> run(Orders orders, HostPort master) {
    while (!loop_.run_until([&] { return pool_.unsettled() == 0 || is_interrupted_; }, 500ms))
      observer_.on_testing("Starting over ssh: waiting for " + count_of(pool_.unsettled(), "host"));
    if (is_interrupted_) return std::nullopt;
    for (const auto& remote : pool_.remotes()) {
      if (!remote.ready || remote.has_ended) continue;
      if (++orders.nodes == 1) orders.first_address = remote.ready->first_address;
      if (master.host.empty()) master.host = remote.ready->address;
    }
    orders.master = host_and_port(master.host, *master.port);
    orders.spent = since(start_);
    pool_.order(orders);

    const auto has_majority = [&](const SshPool::RemoteHost& each) {
      return std::cmp_greater(2 * size_of(each), orders.nodes);
    };
    while (!is_interrupted_ && std::ranges::none_of(pool_.remotes(), has_majority) &&
           !loop_.run_until([&] { return pool_.has_ended(); }, 100ms)) {
    }
    // For those who were left out to say why, and for copies to be removed.
    loop_.run_until([&] { return pool_.has_ended(); }, std::min<Duration>(patience_, 5s));
    auto facts = facts_of(pool_);
    return is_interrupted_ && facts.roster.empty() ? std::nullopt : std::optional(std::move(facts));
  }

 private:
  const Observer& observer_;
  Duration patience_;
  Instant start_ = Clock::now();
  bool is_interrupted_ = false;
  EventLoop loop_;
  SshPool pool_;
};

}  // namespace

ExitCode ssh_start(GroupCommand& command, const Strings& words, const Environment& environment) {
  const auto& arguments = command.arguments();
  Presenter presenter(command, environment);
  const auto own = command.job_hosts();
  auto hosts = own ? own->hosts : listed_hosts(arguments);
  const auto master = own ? HostPort{.port = own->port} : chosen_master(command, environment);
  std::error_code unknown;
  const Orders orders{.words = words,
                      .token = random_id(),
                      .variables = own ? own->variables : job_variables(environment),
                      .folder = own ? own->folder : std::filesystem::current_path(unknown).string(),
                      .input = command.input_for_remotes()};
  allow_many_sockets();
  const auto observer = presenter.observer({}, {});
  auto facts = Starting(arguments, hosts, observer).run(orders, master);
  // Nobody came to the host that was made master. If it is the one at fault, the rest can do without it.
  if (command.tests_nodes() && master.host.empty() && facts && facts->roster.size() == 1 && facts->departures.empty() &&
      expected_count(facts->roster) > 2) {
    const auto& lonely = facts->roster.front().launch.listed_as;
    std::ranges::stable_partition(hosts, [&](const ListedHost& host) { return host.name != lonely; });
    facts = Starting(arguments, hosts, observer).run(orders, master);
  }
  // The doctors meet where ssh led, so that they can judge the job's master. But only that may join the nodes.
  if (facts && facts->roster.size() == 1 && facts->departures.empty() && !has_quorum(facts->roster) &&
      !facts->launch().meeting_host.empty()) {
    facts = Starting(arguments, hosts, observer).run(orders, {facts->launch().host.value, master.port});
  }
  reap_children(1s);
  if (!facts) return ExitCode::incomplete;
  const auto is_refusal = [](const Absentee& each) { return each.why == AbsenceReason::refused; };
  if (facts->roster.empty() && std::ranges::all_of(facts->absentees, is_refusal))
    throw UsageError(facts->absentees.front().detail);
  observer.on_final(*facts, facts->coordinator);
  return presenter.exit_code();
}

}  // namespace ddpdoctor
