#pragma once

#include <list>

#include "cluster/group/control_channel.h"
#include "system/network/acceptor.h"

namespace ddpdoctor {

// The listening half of joining. Until a caller has signed in, it costs a bounded amount and can stall nothing.
class JoinListener {
 public:
  struct Handlers {
    std::function<Message(const Hello&)> verdict;  // Admit, Refuse, Busy or Redirect, as yet unsigned
    std::function<void(std::unique_ptr<ControlChannel>, Member)> on_guest;
  };

  JoinListener(EventLoop& loop, Credentials own, Handlers handlers);
  ~JoinListener();

  // A port that is already ours counts as opened.
  PortState open(Port port);
  void close(Port port) { acceptors_.erase(port); }
  void close_all_but(const std::vector<Port>& kept);
  void close_all();

  const Strings& turned_away() const { return turned_away_; }
  // Those that it names.
  const Strings& other_users() const { return other_users_; }

 private:
  struct Caller;
  void greet(std::unique_ptr<Stream> stream, Port port);
  void on_message(Caller& caller, Message message);
  Message answer_to(Caller& caller, const Hello& hello);
  Message verdict_on(const Caller& caller, const Hello& hello) const;
  void note_refusal(const Caller& caller, const Hello& hello, Objection objection);
  void dismiss(const Caller& caller);

  EventLoop& loop_;
  Credentials own_;
  Handlers handlers_;
  std::map<Port, Acceptor> acceptors_;
  std::list<Caller> callers_;
  Strings turned_away_;
  Strings other_users_;
};

}  // namespace ddpdoctor
