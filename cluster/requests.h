// All that a coordinator can ask of a member, and the answers. None of it names a command or a file.
#pragma once

#include <variant>

#include "facts/run.h"
#include "probes/gloo_probe.h"

namespace ddpdoctor {

// The answer to a request that has no other, or that the member declined.
struct Nothing {};

struct RollCall {
  using Answer = Nothing;
};

struct ProfileRequest {
  using Answer = Profile;
  Duration limit{};
  DDPDOCTOR_FIELDS(limit)
};

// Listen as the store would. Port 0 is any ephemeral one.
struct OpenPortRequest {
  using Answer = PortState;
  Port port = 0;
  bool or_next_free = false;
  DDPDOCTOR_FIELDS(port, or_next_free)
};

struct ReachRequest {
  using Answer = Reach;
  std::string host;  // empty for the member's own master; any other must resolve to an address in the group
  Port port = 0;     // 0 for the member's own master port
  Duration limit{};
  bool expect_greeting = true;
  DDPDOCTOR_FIELDS(host, port, limit, expect_greeting)
};

struct FileViewRequest {
  using Answer = FileView;
  Duration limit{};
  DDPDOCTOR_FIELDS(limit)
};

struct Listening {
  std::vector<Port> ports;  // none where it can't listen
  std::string error;
  DDPDOCTOR_FIELDS(ports, error)
};

// Listen for path probes on ephemeral ports of one of the member's own addresses, as Gloo would.
struct ListenRequest {
  using Answer = Listening;
  IpAddress address;
  Duration timeout{};
  DDPDOCTOR_FIELDS(address, timeout)
};

struct PathRequest {
  using Answer = PathResult;
  std::string member;
  IpAddress address;
  std::vector<Port> ports;
  Duration patience{};
  Duration limit{};
  Duration idle{};
  DDPDOCTOR_FIELDS(member, address, ports, patience, limit, idle)
};

struct GlooOpenRequest {
  using Answer = GlooOpened;
  GlooPlace place;
  Duration timeout{};
  DDPDOCTOR_FIELDS(place, timeout)
};

struct GlooRunRequest {
  using Answer = GlooRun;
  std::vector<IpAddress> addresses;  // by rank
  std::vector<GlooTickets> tickets;  // by local rank
  DDPDOCTOR_FIELDS(addresses, tickets)
};

// These two are declined unless the member itself was asked for a sweep, and a task must lie within that sweep.
struct MemoryRequest {
  using Answer = std::vector<MemoryPool>;
};

struct TaskRequest {
  using Answer = TaskResult;
  RankTask task;
  DDPDOCTOR_FIELDS(task)
};

using Request = std::variant<RollCall, ProfileRequest, OpenPortRequest, ReachRequest, FileViewRequest, ListenRequest,
                             PathRequest, GlooOpenRequest, GlooRunRequest, MemoryRequest, TaskRequest>;
using Answer = std::variant<Nothing, Profile, PortState, Reach, FileView, Listening, PathResult, GlooOpened, GlooRun,
                            std::vector<MemoryPool>, TaskResult>;

// A member's side of requests.
class Responder {
 public:
  using Respond = std::function<void(Answer)>;

  virtual ~Responder() = default;
  // Must not block, and answers exactly once unless drop_work() comes first.
  virtual void handle(const Request& request, Respond respond) = 0;
  virtual void drop_work() = 0;
};

}  // namespace ddpdoctor
