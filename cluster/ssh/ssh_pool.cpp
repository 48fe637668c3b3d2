#include "cluster/ssh/ssh_pool.h"

#include <fmt/format.h>

#include "cluster/ssh/heartbeat.h"
#include "cluster/ssh/ssh.h"
#include "probes/network/greeting.h"
#include "system/codec.h"
#include "system/files.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_starting = 32;
constexpr int most_attempts = 5;

}  // namespace

Fleet::Fleet(EventLoop& loop, const std::vector<ListedHost>& hosts, Options options,
             std::function<void(const RemoteNews&)> on_news)
    : loop_(loop), options_(options), on_news_(std::move(on_news)), beat_(loop) {
  for (const auto& host : hosts) queue_.push_back(&stations_.emplace_back(loop, host));
  start_queued();
  beat();
}

void Fleet::beat() {
  beat_.start(Lifeline::interval, [this] { beat(); });
  static const auto heartbeat = std::make_shared<const std::string>(1, Lifeline::heartbeat);
  for (auto& station : stations_) {
    if (!station.ready || !station.ssh) continue;
    station.has_orders ? station.ssh->send_unframed(heartbeat)
                       : station.ssh->send(std::to_string(options_.timeout.count()));
  }
}

void Fleet::start_queued() {
  for (; !queue_.empty() && starting_ < most_starting; queue_.pop_front()) {
    ++starting_;
    start(*queue_.front());
  }
}

void Fleet::start(Station& station) {
  ++station.attempts;
  const auto command =
      ssh_command(station.host, station.is_copying ? bundle_->script : installed_doctor_script(), options_.patience);
  const auto run_ssh = [&](const ParentPipe& /*parent*/) {
    change_process_environment({{"SSH_ASKPASS_REQUIRE", "never"}});  // a jump host's ssh doesn't get our options
    write_all(STDERR_FILENO, "ssh: it can't be run here: " + error_text(become_filter(command)));
  };
  const auto on_exit = [this, &station](const Exit& how) {
    const auto complaints = station.ssh->output();
    const auto why = how.status == 0 ? Hindrance::kept_out : Hindrance::lost;
    if (station.ready) return end(station, why, complaints.empty() ? "ssh " + how.text : last_line(complaints));
    on_failure(station, absentee_from(station.host, complaints, how), was_turned_away(complaints));
  };
  station.ssh = std::make_unique<Child>(
      loop_, run_ssh, Child::Handlers{[this, &station](const std::string& body) { on_frame(station, body); }, on_exit},
      Child::Ending::killed, std::string(remote_opening));
  if (station.is_copying) station.ssh->send_unframed(bundle_->bytes);
  const auto limit = (2 * options_.patience) + (station.is_copying ? 4 * options_.timeout : 0s);
  station.deadline.start(limit, [this, &station, limit] {
    on_failure(station, absentee_from(station.host, station.ssh->output(),
                                      {"started no doctor within " + duration_text(limit)}));
  });
}

void Fleet::on_failure(Station& station, const Absentee& absence, bool is_passing) {
  station.ssh.reset();
  station.deadline.cancel();
  if (absence.why == Hindrance::no_doctor && options_.may_copy && !std::exchange(station.is_copying, true)) {
    if (!bundle_) bundle_ = own_bundle();
    return start(station);
  }
  if (is_passing && station.attempts < most_attempts)
    return station.deadline.start(station.attempts * 300ms, [this, &station] { start(station); });
  station.absence = absence;
  station.has_ended = true;
  --starting_;
  start_queued();
}

void Fleet::on_ready(Station& station, Ready ready) {
  if (ready.version != doctor_version()) {
    return on_failure(
        station, {station.host.name, Hindrance::no_doctor,
                  fmt::format("it has version {}, and this is {}", shown(ready.version), shown(doctor_version()))});
  }
  station.ready = std::move(ready);
  station.deadline.cancel();
  ++running_;
  --starting_;
  start_queued();
}

void Fleet::on_frame(Station& station, const std::string& body) {
  auto news = decode<RemoteNews>(body).value_or(Alive{});
  if (!station.ready) {
    auto* ready = std::get_if<Ready>(&news);
    return on_ready(station, ready != nullptr ? std::move(*ready) : Ready{});
  }
  watch(station);
  if (const auto* refusal = std::get_if<Refusal>(&news))
    station.absence = {station.host.name, Hindrance::refused, refusal->message};
  auto* bulletin = std::get_if<Bulletin>(&news);
  if (bulletin != nullptr && !is_consistent(bulletin->facts)) return;
  if (bulletin != nullptr && bulletin->moment == Moment::end) {
    station.facts = std::move(bulletin->facts);
  } else {
    on_news_(news);
    if (bulletin != nullptr) latest_ = std::move(bulletin->facts);
  }
}

// A doctor is silent only while it looks at its host, which takes at most a timeout.
void Fleet::watch(Station& station) {
  station.deadline.start(options_.timeout + 5s,
                         [this, &station] { end(station, Hindrance::lost, "nothing more came over ssh"); });
}

void Fleet::end(Station& station, Hindrance why, const std::string& how) {
  station.ssh.reset();
  station.deadline.cancel();
  if (!station.absence) station.absence = {station.host.name, why, how};
  station.has_ended = true;
  --running_;
}

void Fleet::order(Orders orders) {
  for (auto& station : stations_) {
    if (!station.ready || station.has_ended) continue;
    orders.listed_as = station.host.name;
    orders.slots = station.host.slots;
    station.ssh->send(encode(orders));
    station.has_orders = true;
    watch(station);
  }
}

void Fleet::interrupt() {
  for (auto& station : stations_) {
    if (station.has_orders && station.ssh) station.ssh->send("");
  }
}

}  // namespace ddpdoctor
