#pragma once

#include <list>

#include "cluster/ssh/host_file.h"
#include "cluster/ssh/remote.h"
#include "cluster/ssh/ssh.h"
#include "system/process/child.h"

namespace ddpdoctor {

// One doctor on each host, started over ssh. They last as long as the pool.
class SshPool {
 public:
  struct Options {
    Duration timeout{};
    Duration patience{};  // for a host that doesn't answer
    bool may_copy = false;
  };

  struct RemoteHost {
    RemoteHost(EventLoop& loop, ListedHost listed) : host(std::move(listed)), deadline(loop) {}

    ListedHost host;
    std::optional<Ready> ready;
    std::optional<Absentee> absence;  // why it has no doctor, or none that spoke to the end
    std::optional<RunFacts> facts;    // the last word of one that coordinated
    bool has_ended = false;
    bool has_orders = false;

    std::unique_ptr<Child> ssh;
    Timer deadline;
    bool is_copying = false;
    int attempts = 0;
  };

  // `on_news` gets what is to be shown while the run goes on.
  SshPool(EventLoop& loop, const std::vector<ListedHost>& hosts, Options options,
          std::function<void(const RemoteNews&)> on_news);

  const std::list<RemoteHost>& remotes() const { return remotes_; }
  // What the group last told of itself before its end.
  const std::optional<RunFacts>& latest() const { return latest_; }
  // How many are neither ready nor given up.
  std::size_t unsettled() const { return queue_.size() + starting_; }
  bool has_ended() const { return unsettled() == 0 && running_ == 0; }

  // To all that are ready, each with its own name and slots.
  void order(Orders orders);
  void interrupt();

 private:
  void start_queued();
  void start(RemoteHost& remote);
  void on_frame(RemoteHost& remote, const std::string& body);
  void on_ready(RemoteHost& remote, Ready ready);
  void on_failure(RemoteHost& remote, const Absentee& absence, bool is_passing = false);
  void watch(RemoteHost& remote);
  void beat();
  void end(RemoteHost& remote, AbsenceReason why, const std::string& how);

  EventLoop& loop_;
  Options options_;
  std::function<void(const RemoteNews&)> on_news_;
  std::optional<Bundle> bundle_;
  std::list<RemoteHost> remotes_;
  std::deque<RemoteHost*> queue_;
  std::size_t starting_ = 0;
  std::size_t running_ = 0;
  Timer beat_;
  std::optional<RunFacts> latest_;
};

}  // namespace ddpdoctor
