#pragma once

#include "cluster/group/coordinator.h"
#include "cluster/group/follower.h"
#include "cluster/group/meeting.h"

namespace ddpdoctor {

struct GroupOptions {
  std::string token;
  Affiliation affiliation;
  Duration timeout{};
  Duration silence{};        // after which a peer counts as frozen
  Duration longest_pause{};  // that this doctor leaves between messages if it coordinates
};

// A doctor's place in the group. It coordinates, at first only itself, until it is admitted by another.
class Group {
 public:
  Group(EventLoop& loop, Member self, GroupOptions options, Responder& responder);

  const Member& self() const { return self_; }
  Meeting& meeting() { return meeting_; }
  Coordinator& coordinator() { return coordinator_; }
  // Null while this doctor coordinates.
  Follower* follower() { return follower_.get(); }

  Roster roster() const { return follower_ ? follower_->roster() : coordinator_.roster(); }
  std::size_t size() const { return follower_ ? follower_->size() : coordinator_.size(); }
  const Member* member(const std::string& id) const {
    return follower_ ? follower_->member(id) : coordinator_.member(id);
  }
  // Changes whenever facts that the coordinator gathered earlier would be about another group.
  int revision() const { return coordinator_.revision() + own_changes_; }

  // As coordinator: has everyone close the listeners that are no longer needed.
  void close_listeners(Listeners kept);

  // After the coordinator was lost: the survivors meet again at the first of their nodes. False where they can't.
  bool regroup();

 private:
  Message verdict_for(const Hello& caller);
  bool has_vacancy_for(const Candidacy& candidacy) const;
  void on_guest(std::unique_ptr<ControlChannel> channel, Member member);
  void on_master_found(const std::string& id);
  void on_admitted(std::unique_ptr<ControlChannel> channel, const std::string& id, const Admit& admit);
  void on_sent_on(const Redirect& redirect);

  EventLoop& loop_;
  Member self_;
  GroupOptions options_;
  Responder& responder_;
  int own_changes_ = 0;
  int regroupings_ = 0;
  Coordinator coordinator_;
  std::unique_ptr<Follower> follower_;
  Meeting meeting_;
};

}  // namespace ddpdoctor
