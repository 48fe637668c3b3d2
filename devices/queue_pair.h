// One end of a reliable connection, set up as NCCL sets up its own.
#pragma once

#include <span>

#include "devices/verbs.h"
#include "facts/nccl/nccl.h"

namespace ddpdoctor {

// Calls throw VerbsError. Those that start work wait for it, each for at most `limit`.
class QueuePair {
 public:
  static constexpr int most_in_flight = 4;

  // The settings give the partition, service level and traffic class.
  QueuePair(const VerbsDevice& device, RdmaPort port, int gid_index, NcclSettings settings, Duration limit);

  std::uint32_t number() const { return pair_->qp_num; }
  void connect(const RdmaPort& peer, const Gid& peer_gid, std::uint32_t peer_number, int mtu);

  // Must come before the peer's send.
  void expect(const ibv_mr& memory, std::span<std::byte> bytes);
  void await_arrival();
  void send(const ibv_mr& memory, std::span<std::byte> bytes);
  void write(const ibv_mr& memory, std::span<std::byte> bytes, std::uint64_t address, std::uint32_t key, int times);

 private:
  void modify(ibv_qp_attr change, int mask, std::string_view state);
  void post(const ibv_mr& memory, std::span<std::byte> bytes, ibv_send_wr request);
  void await(ibv_cq& queue) const;

  RdmaPort port_;
  int gid_index_;
  NcclSettings settings_;
  Duration limit_;
  Owned<ibv_cq> sends_;
  Owned<ibv_cq> arrivals_;
  Owned<ibv_qp> pair_;
};

}  // namespace ddpdoctor
