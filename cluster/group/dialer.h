#pragma once

#include <list>
#include <random>

#include "cluster/group/control_channel.h"
#include "probes/network/connector.h"

namespace ddpdoctor {

// The dialling half of joining: connects to each known place, again and again, until a doctor admits us.
class Dialer {
 public:
  struct Handlers {
    // The first doctor at the master address that would have this one, or is this one.
    std::function<void(const std::string& id)> on_master_found;
    std::function<void(std::unique_ptr<ControlChannel>, const std::string& id, const Admit&)> on_admitted;
  };

  struct Refusal {
    Objection objection{};
    std::string reason;
    Instant first = Clock::now();
  };

  Dialer(EventLoop& loop, Credentials own, Handlers handlers);
  ~Dialer();

  void dial_master(const Endpoint& endpoint) { add(endpoint, ""); }
  // Where the group meets again without its master.
  void dial_successor(const Endpoint& endpoint);
  void dial_doctor(const std::string& id, const std::vector<Endpoint>& endpoints);
  void forget_doctor(const std::string& id);
  void stop();

  bool is_joining() const { return channel_ != nullptr; }
  // The latest. It goes on asking, since another group may leave, unless that can't help.
  const std::optional<Refusal>& refusal() const { return refusal_; }
  bool has_given_up() const { return refusal_ && refusal_->objection <= Objection::full; }
  // The latest attempt at an endpoint that is being dialled.
  std::optional<ConnectAttempt> last_connection(const Endpoint& endpoint) const;

 private:
  struct Target;
  void add(const Endpoint& endpoint, const std::string& id);
  void connect(Target& target);
  void retry(Target& target, Duration at_least = {});
  void on_connection(Target& target, Connector::Outcome outcome);
  void on_answer(const std::string& sought, const Endpoint& at, const std::string& id, const std::string& nonce,
                 const Message& answer);
  void note_refusal(Objection objection, std::string reason);

  EventLoop& loop_;
  Credentials own_;
  Handlers handlers_;
  std::list<Target> targets_;
  std::unique_ptr<ControlChannel> channel_;
  Timer handshake_deadline_;
  std::optional<Refusal> refusal_;
  bool has_lost_master_ = false;
  std::minstd_rand jitter_;
};

}  // namespace ddpdoctor
