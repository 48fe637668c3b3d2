#include "cluster/group/dialer.h"

#include <algorithm>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/crypto.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_targets = 256;
constexpr Duration connect_limit = 4s;  // the kernel takes three to give up on a neighbour
constexpr Duration longest_retry = 200ms;
constexpr Duration refused_retry = 400ms;
constexpr Duration stranger_retry = 1s;  // it may be a live job's store

}  // namespace

struct Dialer::Target {
  Target(EventLoop& loop, const Endpoint& where, std::string who) : endpoint(where), id(std::move(who)), timer(loop) {}

  Endpoint endpoint;
  std::string id;  // empty for the master address, where any doctor of our group will do
  Timer timer;
  std::optional<Connector> connector;
  std::optional<ConnectAttempt> last;
  Duration pause = 5ms;
};

Dialer::Dialer(EventLoop& loop, Credentials own, Handlers handlers)
    : loop_(loop),
      own_(std::move(own)),
      handlers_(std::move(handlers)),
      handshake_deadline_(loop),
      jitter_(std::hash<std::string>{}(own_.id)) {}

Dialer::~Dialer() = default;

void Dialer::dial_successor(const Endpoint& endpoint) {
  has_lost_master_ = true;
  dial_master(endpoint);
}

void Dialer::dial_doctor(const std::string& id, const std::vector<Endpoint>& endpoints) {
  if (id == own_.id || !is_random_id(id) || endpoints.size() > limits::addresses) return;
  for (const auto& endpoint : endpoints) add(endpoint, id);
}

void Dialer::forget_doctor(const std::string& id) {
  targets_.remove_if([&](const Target& target) { return target.id == id; });
}

void Dialer::stop() {
  targets_.clear();
  channel_.reset();
}

std::optional<ConnectAttempt> Dialer::last_connection(const Endpoint& endpoint) const {
  const auto* target = first_where(targets_, [&](const Target& each) { return each.endpoint == endpoint; });
  if (target == nullptr) return std::nullopt;
  return !target->last && target->connector ? target->connector->so_far() : target->last;
}

void Dialer::add(const Endpoint& endpoint, const std::string& id) {
  const auto same = [&](const Target& target) { return target.endpoint == endpoint && target.id == id; };
  if (targets_.size() >= most_targets || std::ranges::any_of(targets_, same)) return;
  connect(targets_.emplace_back(loop_, endpoint, id));
}

void Dialer::connect(Target& target) {
  target.connector.emplace(loop_, target.endpoint, Connector::Options{connect_limit, control_segments},
                           [this, &target](Connector::Outcome outcome) { on_connection(target, std::move(outcome)); });
}

void Dialer::retry(Target& target, Duration at_least) {
  target.pause = std::min(target.pause + 5ms, longest_retry);
  // Jitter parts two doctors that keep dialling each other at the same moment.
  const Duration jitter(std::uniform_int_distribution<Duration::rep>(0, target.pause.count() / 2)(jitter_));
  target.timer.start(std::max(target.pause, at_least) + jitter, [this, &target] { connect(target); });
}

void Dialer::on_connection(Target& target, Connector::Outcome outcome) {
  const auto& greeting = outcome.greeting;
  const auto sought = target.id;
  // Another version may word the purpose otherwise, and is named below.
  const bool is_for_another_job =
      greeting.version == doctor_version() && greeting.purpose != own_.purpose_of(target.endpoint.port);
  if (outcome.stream && (sought.empty() ? is_for_another_job : greeting.id != sought)) {
    outcome.connection.contact = Contact::opened;
  }
  target.last = outcome.connection;
  retry(target, outcome.connection.contact == Contact::opened ? stranger_retry : 0ms);
  if (outcome.connection.contact != Contact::greeted || channel_ || has_given_up()) return;
  if (greeting.version != doctor_version()) {
    return note_refusal(Objection::version, fmt::format("it is version {}, and this is {}", shown(greeting.version),
                                                        shown(doctor_version())));
  }
  if (greeting.id == own_.id) {
    if (sought.empty()) handlers_.on_master_found(greeting.id);
    return forget_doctor(sought);
  }
  const auto nonce = random_id();
  channel_ = std::make_unique<ControlChannel>(
      loop_, std::move(outcome.stream),
      ControlChannel::Handlers{[=, this, at = target.endpoint, id = greeting.id](const Message& answer) {
                                 on_answer(sought, at, id, nonce, answer);
                               },
                               [this](Leaving /*how*/) { channel_.reset(); }});
  auto candidacy = own_.candidacy;
  if (refusal_) candidacy.refused_for = since(refusal_->first);
  channel_->send(Hello{std::string(doctor_version()), nonce, sign(own_.token, guest_challenge(greeting.nonce)),
                       own_.affiliation,
                       sought.empty() && !has_lost_master_ ? std::optional(candidacy) : std::nullopt});
  handshake_deadline_.start(connect_limit, [this] { channel_.reset(); });
}

void Dialer::on_answer(const std::string& sought, const Endpoint& at, const std::string& id, const std::string& nonce,
                       const Message& answer) {
  auto channel = std::move(channel_);
  handshake_deadline_.cancel();
  const auto is_welcome = [&](const std::string& signature) {
    if (!signature_matches(signature, own_.token, host_challenge(nonce))) {
      note_refusal(Objection::token, objection_text(Objection::token));
      return false;
    }
    if (sought.empty()) handlers_.on_master_found(id);
    return true;
  };
  if (const auto* refuse = std::get_if<Refuse>(&answer)) {
    note_refusal(refuse->objection, objection_text(refuse->objection));
    if (auto* target = first_where(targets_, [&](const Target& each) { return each.endpoint == at; }))
      retry(*target, refused_retry);
  } else if (const auto* redirect = std::get_if<Redirect>(&answer);
             redirect != nullptr && is_welcome(redirect->signature)) {
    if (redirect->id == own_.id) forget_doctor(sought);
    dial_doctor(redirect->id, redirect->endpoints);
  } else if (const auto* admit = std::get_if<Admit>(&answer); admit != nullptr && is_welcome(admit->signature)) {
    stop();
    refusal_.reset();
    handlers_.on_admitted(std::move(channel), id, *admit);
  }
}

void Dialer::note_refusal(Objection objection, std::string reason) {
  refusal_ = Refusal{objection, std::move(reason), refusal_ ? refusal_->first : Clock::now()};
}

}  // namespace ddpdoctor
