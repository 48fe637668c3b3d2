#pragma once

#include "cluster/group/dialer.h"
#include "cluster/group/listener.h"
#include "probes/network/lookup.h"
#include "probes/rendezvous/store_watcher.h"

namespace ddpdoctor {

// Decides where a doctor listens and whom it dials, from how it was launched.
//
// Neither ranks nor address ownership can be trusted, so every host listens on the side port, every doctor dials the
// master address, and whoever answers there coordinates. A doctor that has itself joined another sends callers on.
// Only the master's node takes the job's port, and only until the group has formed: a job may want it at any moment.
// With a file:// store, doctors also dial the peer files that come before their own.
class Meeting {
 public:
  Meeting(EventLoop& loop, const Member& self, const std::string& token, const Affiliation& affiliation,
          Duration timeout, JoinListener::Handlers listener_handlers, Dialer::Handlers dialer_handlers);

  // After joining a coordinator: dial no more, and give the job's port back.
  void settle();
  void close(Listeners kept = Listeners::none);

  // Calls `open` once no doctor of another group has the job's port as its side port, or at the timeout. That doctor
  // will have left when the job starts.
  void await_job_port(const Callback& open) { await_job_port(open, Clock::now() + timeout_); }

  JoinListener& listener() { return listener_; }
  Dialer& dialer() { return dialer_; }
  StoreWatcher* store_watcher() { return store_watcher_.get(); }

  JoinAttempt join_attempt() const;
  // Whether waiting longer can't lead to anyone.
  bool is_hopeless() const;

  enum class Claim : std::uint8_t { same_master, not_known_yet, other_master, other_group_here };
  // What to make of a caller whose master address led it to this host.
  Claim claim_of(const Affiliation& caller) const;

 private:
  void on_lookup(Lookup lookup);
  void listen();
  bool is_on_master_node() const;
  void try_for_nat();
  void open_side_port();
  void await_job_port(const Callback& open, Instant deadline);
  void watch_store();
  void on_peer_files(const std::vector<PeerFile>& peer_files);
  std::vector<ConnectAttempt> connections_at(Port port) const;

  EventLoop& loop_;
  const Member& self_;
  Credentials own_;
  Duration timeout_;
  Instant start_ = Clock::now();
  JoinListener listener_;
  Dialer dialer_;
  bool is_dialing_ = true;
  bool needs_job_port_ = true;
  bool is_behind_nat_ = false;
  Fd group_lock_;
  Fd host_lock_;
  Fd side_port_lock_;
  Timer listen_timer_;
  Timer job_port_timer_;
  Timer lookup_timer_;
  std::optional<Connector> nat_trial_;
  Instant next_nat_trial_ = start_;
  std::optional<NameLookup> lookup_;
  std::optional<Lookup> master_;
  PeerFile own_file_;
  std::vector<PeerFile> peer_files_;
  std::unique_ptr<StoreWatcher> store_watcher_;
};

}  // namespace ddpdoctor
