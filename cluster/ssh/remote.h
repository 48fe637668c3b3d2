#pragma once

// What a starter and a doctor that it started say to each other, over ssh's standard input and output. The doctor
// speaks first. Until its orders it gets frames that hold only the timeout in milliseconds, and after them what a
// SshHeartbeat reads.

#include <variant>

#include "facts/run.h"

namespace ddpdoctor {

constexpr std::string_view remote_flag = "--remote";
// The frames follow it. A login script may print before.
constexpr std::string_view remote_opening = "\nddpdoctor is here\n";

struct Ready {
  std::string version;
  std::string address;        // at which the other nodes are most likely to reach it
  std::string first_address;  // of `hostname -I`, which DeepSpeed takes for the master
  DDPDOCTOR_FIELDS(version, address, first_address)
};

struct Orders {
  Strings words;  // the starter's command line
  std::string token;
  Strings variables;  // "NAME=value"
  std::string folder;
  std::string master;
  int nodes = 0;
  int index = 0;              // among those
  std::string first_address;  // the first one's
  std::string listed_as;
  std::optional<int> slots;
  Duration spent{};
  std::string input;  // what the command has read from the starter's files
  DDPDOCTOR_FIELDS(words, token, variables, folder, master, nodes, index, first_address, listed_as, slots, spent, input)
};

struct Alive {};

struct Refusal {
  std::string message;
  DDPDOCTOR_FIELDS(message)
};

DDPDOCTOR_ENUM(Moment, interim, progress, end)

// From a doctor that coordinates, or that has lost its coordinator.
struct RemoteFacts {
  Moment moment = Moment::end;
  RunFacts facts;
  DDPDOCTOR_FIELDS(moment, facts)
};

// A string is what it is doing.
using RemoteNews = std::variant<Alive, Ready, Refusal, RemoteFacts, std::string>;

}  // namespace ddpdoctor
