#pragma once

#include "cluster/group/control_channel.h"

namespace ddpdoctor {

// A member's end of the control channel: it answers the coordinator's requests and keeps what it is told.
class Follower {
 public:
  struct Handlers {
    std::function<void(const Redirect&)> on_sent_on;  // may destroy the follower
    std::function<void(Listeners kept)> on_close_listeners;
  };

  Follower(EventLoop& loop, std::unique_ptr<ControlChannel> channel, std::string coordinator_id, const Member& self,
           Responder& responder, Duration silence, Duration longest_pause, Handlers handlers);
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  ~Follower() { responder_.drop_work(); }

  void send(const Message& message);
  // Where others can find the coordinator.
  Redirect redirect() const;

  const Member* member(const std::string& id) const;
  Roster roster() const;
  std::size_t size() const { return members_.size(); }

  bool has_final_facts() const { return has_final_facts_; }
  bool has_lost_coordinator() const { return lost_.has_value(); }
  std::optional<Departure> loss() const {
    return lost_ ? std::optional(Departure{coordinator_id_, *lost_}) : std::nullopt;
  }
  // How many times the coordinator has shared facts or news of a sweep.
  std::uint64_t shares() const { return shares_; }
  // As they were shared.
  const RunFacts& shared() const { return shared_; }
  // The latest that fit the roster, with the coordinator's departure if it left before the end.
  RunFacts facts() const;

 private:
  void on_message(Message message);
  void await_next_message();
  void lose(Leaving how);

  std::unique_ptr<ControlChannel> channel_;
  Endpoint coordinator_at_;
  std::string coordinator_id_;
  std::string own_id_;
  Responder& responder_;
  Duration longest_pause_;
  Handlers handlers_;
  Timer deadline_;
  std::map<std::string, Member> members_;
  RunFacts shared_;
  std::vector<Step> steps_;  // of the sweep in shared_
  std::uint64_t shares_ = 0;
  bool has_final_facts_ = false;
  std::optional<Leaving> lost_;
};

}  // namespace ddpdoctor
