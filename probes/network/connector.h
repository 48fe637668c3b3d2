#pragma once

#include "facts/network/contact.h"
#include "probes/network/greeting.h"
#include "system/network/socket.h"
#include "system/network/stream.h"

namespace ddpdoctor {

// Connects and hears who answers. It never writes.
class Connector {
 public:
  struct Options {
    Duration limit{};
    SegmentLimit segment_limit;
    bool expect_greeting = true;
  };
  struct Outcome {
    ConnectAttempt connection;
    Greeting greeting;               // these two are set only
    std::unique_ptr<Stream> stream;  // with Contact::greeted
  };
  using Done = std::function<void(Outcome)>;  // may destroy the connector

  Connector(EventLoop& loop, const Endpoint& to, const Options& options, Done done);

  // What the outcome would be if the wait ended now.
  ConnectAttempt so_far() const;

 private:
  void on_connected(bool expect_greeting);
  void finish(Contact contact, Greeting greeting = {});

  Endpoint to_;
  Contact contact_ = Contact::silent;
  Done done_;
  Timer deadline_;
  std::unique_ptr<Stream> stream_;
  std::string marker_;
  std::string rest_;
};

}  // namespace ddpdoctor
