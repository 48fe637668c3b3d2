#include "devices/queue_pair.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <fmt/format.h>

#include "predict/nccl_rails.h"
#include "system/polling.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

constexpr int depth = QueuePair::most_in_flight;

Owned<ibv_cq> new_queue(const VerbsDevice& device) {
  return owned(::ibv_create_cq(device.context(), depth, nullptr, nullptr, 0), ::ibv_destroy_cq, "ibv_create_cq");
}

Owned<ibv_qp> new_pair(const VerbsDevice& device, ibv_cq* sends, ibv_cq* arrivals) {
  ibv_qp_init_attr wanted{.send_cq = sends,
                          .recv_cq = arrivals,
                          .cap = {.max_send_wr = depth, .max_recv_wr = depth, .max_send_sge = 1, .max_recv_sge = 1},
                          .qp_type = IBV_QPT_RC};
  return owned(::ibv_create_qp(device.domain(), &wanted), ::ibv_destroy_qp, "ibv_create_qp");
}

ibv_gid raw_gid(const IpAddress& address) {
  ibv_gid gid{};
  constexpr std::size_t mapped_at = 12;
  if (!address.ipv6) gid.raw[mapped_at - 2] = gid.raw[mapped_at - 1] = 0xff;
  std::memcpy(&gid.raw[address.ipv6 ? 0 : mapped_at], address.bytes.data(), address.ipv6 ? sizeof gid.raw : 4);
  return gid;
}

bool share_a_subnet(const Gid* own, const Gid& peer) {
  const auto subnet = [](const Gid& gid) { return std::pair(gid.address.bytes[6], gid.address.bytes[7]); };
  return own != nullptr && subnet(*own) == subnet(peer);
}

ibv_sge piece_of(const ibv_mr& memory, std::span<std::byte> bytes) {
  return {std::bit_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size()), memory.lkey};
}

}  // namespace

QueuePair::QueuePair(const VerbsDevice& device, RdmaPort port, int gid_index, NcclSettings settings, Duration limit)
    : port_(std::move(port)),
      gid_index_(gid_index),
      settings_(std::move(settings)),
      limit_(limit),
      sends_(new_queue(device)),
      arrivals_(new_queue(device)),
      pair_(new_pair(device, sends_.get(), arrivals_.get())) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the mask leaves the MTU out
  modify({.qp_state = IBV_QPS_INIT,
          .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
          .pkey_index = static_cast<std::uint16_t>(settings_.number("NCCL_IB_PKEY")),
          .port_num = static_cast<std::uint8_t>(port_.number)},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "INIT");
}

void QueuePair::connect(const RdmaPort& peer, const Gid& peer_gid, std::uint32_t peer_number, int mtu) {
  const auto setting = [&](const char* name) {
    return static_cast<std::uint8_t>(std::max<std::int64_t>(settings_.number(name), 0));
  };
  const bool is_roce = port_.link == LinkLayer::ethernet;
  const bool is_routed = is_roce || !share_a_subnet(port_.gid_at(gid_index_), peer_gid);
  const int lid = is_roce ? 0 : is_routed && routable_lid(peer_gid) != 0 ? routable_lid(peer_gid) : peer.lid;
  const ibv_ah_attr path{.grh = {.dgid = raw_gid(peer_gid.address),
                                 .sgid_index = static_cast<std::uint8_t>(gid_index_),
                                 .hop_limit = 255,
                                 .traffic_class = setting("NCCL_IB_TC")},
                         .dlid = static_cast<std::uint16_t>(lid),
                         .sl = setting("NCCL_IB_SL"),
                         .is_global = static_cast<std::uint8_t>(is_routed),
                         .port_num = static_cast<std::uint8_t>(port_.number)};
  modify(
      {.qp_state = IBV_QPS_RTR,
       .path_mtu = static_cast<ibv_mtu>(std::countr_zero(static_cast<unsigned>(mtu) / 128)),
       .dest_qp_num = peer_number,
       .ah_attr = path,
       .max_dest_rd_atomic = 1,
       .min_rnr_timer = 12},
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
      "RTR");
  // Seven tries of 268 ms. Some drivers take a retry count of 7 to mean for ever.
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the mask leaves the MTU out
  modify({.qp_state = IBV_QPS_RTS, .max_rd_atomic = 1, .timeout = 16, .retry_cnt = 6, .rnr_retry = 7},
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC, "RTS");
}

void QueuePair::expect(const ibv_mr& memory, std::span<std::byte> bytes) {
  auto piece = piece_of(memory, bytes);
  ibv_recv_wr request{.sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ::ibv_post_recv(pair_.get(), &request, &refused); error != 0)
    throw VerbsError("ibv_post_recv", error);
}

void QueuePair::await_arrival() { await(*arrivals_); }

void QueuePair::send(const ibv_mr& memory, std::span<std::byte> bytes) {
  post(memory, bytes, {.opcode = IBV_WR_SEND});
  await(*sends_);
}

void QueuePair::write(const ibv_mr& memory, std::span<std::byte> bytes, std::uint64_t address, std::uint32_t key,
                      int times) {
  for (int i = 0; i < times; ++i) post(memory, bytes, {.opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {address, key}}});
  for (int i = 0; i < times; ++i) await(*sends_);
}

void QueuePair::modify(ibv_qp_attr change, int mask, std::string_view state) {
  if (const int error = ::ibv_modify_qp(pair_.get(), &change, IBV_QP_STATE | mask); error != 0) {
    throw VerbsError(fmt::format("ibv_modify_qp to {}", state), error);
  }
}

void QueuePair::post(const ibv_mr& memory, std::span<std::byte> bytes, ibv_send_wr request) {
  auto piece = piece_of(memory, bytes);
  request.sg_list = &piece;
  request.num_sge = 1;
  request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  if (const int error = ::ibv_post_send(pair_.get(), &request, &refused); error != 0)
    throw VerbsError("ibv_post_send", error);
}

void QueuePair::await(ibv_cq& queue) const {
  ibv_wc completion{};
  int count = 0;
  if (!poll_until([&] { return (count = ::ibv_poll_cq(&queue, 1, &completion)) != 0; }, limit_)) {
    throw VerbsError("no completion within " + duration_text(limit_));
  }
  if (count < 0) throw VerbsError("ibv_poll_cq failed");
  if (completion.status != IBV_WC_SUCCESS) {
    throw VerbsError(
        fmt::format("{} (status {})", ::ibv_wc_status_str(completion.status), static_cast<int>(completion.status)));
  }
}

}  // namespace ddpdoctor
