// One end of an RDMA test: a ping-pong, and then large writes that the target checks.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "facts/nccl/nccl.h"
#include "facts/rdma/rdma.h"
#include "system/process/child.h"

namespace ddpdoctor {

// What one end must know of the other, beside its port.
struct RdmaTicket {
  std::uint32_t queue_pair = 0;
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  Bytes size = 0;
  DDPDOCTOR_FIELDS(queue_pair, address, key, size)
};

struct RdmaPeer {
  RdmaPort port;
  Gid gid;
  RdmaTicket ticket;
  int mtu = 0;
  DDPDOCTOR_FIELDS(port, gid, ticket, mtu)
};

// The answer to each stage. The outcome is `passed` where the stage went well.
struct RdmaNews {
  RdmaResult result;
  RdmaTicket ticket;
  DDPDOCTOR_FIELDS(result, ticket)
};

// It lives in a watched child. Each stage must have ended on both ends before the next begins, and answers once.
class RdmaEnd {
 public:
  using Done = std::function<void(RdmaNews)>;

  // The first stage opens the port. `limit` is for each wait on the network.
  RdmaEnd(EventLoop& loop, const RdmaPort& port, int gid_index, const NcclSettings& settings, bool is_source,
          Duration limit, Done done);

  void connect(const RdmaPeer& peer, Done done);
  void run(Done done);

 private:
  void begin(const std::string& order, RdmaOutcome if_lost, Done done);
  void answer(RdmaNews news);
  void lose(const std::string& why);

  Duration limit_;
  Done done_;
  RdmaOutcome if_lost_ = RdmaOutcome::cannot_open;
  Timer watchdog_;
  std::unique_ptr<Child> child_;
};

}  // namespace ddpdoctor
