#include "cluster/ssh/ssh_pool.h"

#include <fmt/format.h>

#include "cluster/ssh/heartbeat.h"
#include "probes/network/greeting.h"
#include "system/codec.h"
#include "system/files.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_starting = 32;
constexpr int most_attempts = 5;

}  // namespace

SshPool::SshPool(EventLoop& loop, const std::vector<ListedHost>& hosts, Options options,
                 std::function<void(const RemoteNews&)> on_news)
    : loop_(loop), options_(options), on_news_(std::move(on_news)), beat_(loop) {
  for (const auto& host : hosts) queue_.push_back(&remotes_.emplace_back(loop, host));
  start_queued();
  beat();
}

void SshPool::beat() {
  beat_.start(SshHeartbeat::interval, [this] { beat(); });
  static const auto heartbeat = std::make_shared<const std::string>(1, SshHeartbeat::heartbeat);
  for (auto& remote : remotes_) {
    if (!remote.ready || !remote.ssh) continue;
    remote.has_orders ? remote.ssh->send_unframed(heartbeat)
                      : remote.ssh->send(std::to_string(options_.timeout.count()));
  }
}

void SshPool::start_queued() {
  for (; !queue_.empty() && starting_ < most_starting; queue_.pop_front()) {
    ++starting_;
    start(*queue_.front());
  }
}

void SshPool::start(RemoteHost& remote) {
  ++remote.attempts;
  const auto command =
      ssh_command(remote.host, remote.is_copying ? bundle_->script : installed_doctor_script(), options_.patience);
  const auto run_ssh = [&](const ParentPipe& /*parent*/) {
    change_process_environment({{"SSH_ASKPASS_REQUIRE", "never"}});  // a jump host's ssh doesn't get our options
    write_all(STDERR_FILENO, "ssh: it can't be run here: " + error_text(become_filter(command)));
  };
  const auto on_exit = [this, &remote](const Exit& how) {
    const auto complaints = remote.ssh->output();
    const auto why = how.status == 0 ? AbsenceReason::kept_out : AbsenceReason::lost;
    if (remote.ready) return end(remote, why, complaints.empty() ? "ssh " + how.text : last_line(complaints));
    on_failure(remote, absentee_from(remote.host, complaints, how), was_turned_away(complaints));
  };
  remote.ssh = std::make_unique<Child>(
      loop_, run_ssh, Child::Handlers{[this, &remote](const std::string& body) { on_frame(remote, body); }, on_exit},
      Child::Ending::killed, std::string(remote_opening));
  if (remote.is_copying) remote.ssh->send_unframed(bundle_->bytes);
  const auto limit = (2 * options_.patience) + (remote.is_copying ? 4 * options_.timeout : 0s);
  remote.deadline.start(limit, [this, &remote, limit] {
    on_failure(remote,
               absentee_from(remote.host, remote.ssh->output(), {"started no doctor within " + duration_text(limit)}));
  });
}

void SshPool::on_failure(RemoteHost& remote, const Absentee& absence, bool is_passing) {
  remote.ssh.reset();
  remote.deadline.cancel();
  if (absence.why == AbsenceReason::no_doctor && options_.may_copy && !std::exchange(remote.is_copying, true)) {
    if (!bundle_) bundle_ = own_bundle();
    return start(remote);
  }
  if (is_passing && remote.attempts < most_attempts)
    return remote.deadline.start(remote.attempts * 300ms, [this, &remote] { start(remote); });
  remote.absence = absence;
  remote.has_ended = true;
  --starting_;
  start_queued();
}

void SshPool::on_ready(RemoteHost& remote, Ready ready) {
  if (ready.version != doctor_version()) {
    return on_failure(
        remote, {remote.host.name, AbsenceReason::no_doctor,
                 fmt::format("it has version {}, and this is {}", shown(ready.version), shown(doctor_version()))});
  }
  remote.ready = std::move(ready);
  remote.deadline.cancel();
  ++running_;
  --starting_;
  start_queued();
}

void SshPool::on_frame(RemoteHost& remote, const std::string& body) {
  auto news = decode<RemoteNews>(body).value_or(Alive{});
  if (!remote.ready) {
    auto* ready = std::get_if<Ready>(&news);
    return on_ready(remote, ready != nullptr ? std::move(*ready) : Ready{});
  }
  watch(remote);
  if (const auto* refusal = std::get_if<Refusal>(&news))
    remote.absence = {remote.host.name, AbsenceReason::refused, refusal->message};
  auto* sent = std::get_if<RemoteFacts>(&news);
  if (sent != nullptr && !is_consistent(sent->facts)) return;
  if (sent != nullptr && sent->moment == Moment::end) {
    remote.facts = std::move(sent->facts);
  } else {
    on_news_(news);
    if (sent != nullptr) latest_ = std::move(sent->facts);
  }
}

// A doctor is silent only while it looks at its host, which takes at most a timeout.
void SshPool::watch(RemoteHost& remote) {
  remote.deadline.start(options_.timeout + 5s,
                        [this, &remote] { end(remote, AbsenceReason::lost, "nothing more came over ssh"); });
}

void SshPool::end(RemoteHost& remote, AbsenceReason why, const std::string& how) {
  remote.ssh.reset();
  remote.deadline.cancel();
  if (!remote.absence) remote.absence = {remote.host.name, why, how};
  remote.has_ended = true;
  --running_;
}

void SshPool::order(Orders orders) {
  for (auto& remote : remotes_) {
    if (!remote.ready || remote.has_ended) continue;
    orders.listed_as = remote.host.name;
    orders.slots = remote.host.slots;
    remote.ssh->send(encode(orders));
    ++orders.index;
    remote.has_orders = true;
    watch(remote);
  }
}

void SshPool::interrupt() {
  for (auto& remote : remotes_) {
    if (remote.has_orders && remote.ssh) remote.ssh->send("");
  }
}

}  // namespace ddpdoctor
