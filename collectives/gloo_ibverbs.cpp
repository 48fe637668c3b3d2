
#include <cstring>

#include <climits>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/transport/ibverbs/device.h>

#include "collectives/backends.h"
#include "collectives/gloo_mesh.h"
#include "collectives/kernels.h"

namespace ddpdoctor {
namespace {

// Gloo's older algorithms take a plain function, with no room for a choice of kernel.
Reduction& current_reduction() {
  static Reduction reduction = nullptr;
  return reduction;
}

// Gloo only moves the elements, so a word of their width stands for each type.
template <class Word>
std::unique_ptr<gloo::Algorithm> ring_over(const std::shared_ptr<GlooMesh>& mesh, std::byte* values, int count) {
  static const gloo::ReductionFunction<Word> reduce(
      gloo::CUSTOM,
      [](Word* total, const Word* more, std::size_t length) { current_reduction()(total, total, more, length); });
  return std::make_unique<gloo::AllreduceRingChunked<Word>>(mesh, std::vector{reinterpret_cast<Word*>(values)}, count,
                                                            &reduce);
}

// Unlike Gloo's own, it waits for its sends too. A connection completes its work in order, so after this barrier no
// earlier write is under way, and the buffers behind it can go.
class Fence {
 public:
  explicit Fence(GlooMesh& mesh) {
    const int slot = mesh.nextSlot();
    for (int peer = 0; peer < mesh.size; ++peer) {
      if (peer == mesh.rank) continue;
      outgoing_.push_back(mesh.getPair(peer)->createSendBuffer(slot, &word_, sizeof word_));
      incoming_.push_back(mesh.getPair(peer)->createRecvBuffer(slot, &word_, sizeof word_));
    }
  }

  void pass() {
    for (const auto& buffer : outgoing_) buffer->send();
    for (const auto& buffer : incoming_) buffer->waitRecv();
    for (const auto& buffer : outgoing_) buffer->waitSend();
  }

 private:
  int word_ = 0;
  std::vector<std::unique_ptr<gloo::transport::Buffer>> outgoing_;
  std::vector<std::unique_ptr<gloo::transport::Buffer>> incoming_;
};

class GlooOverIbverbs final : public Communicator {
 public:
  explicit GlooOverIbverbs(std::shared_ptr<GlooMesh> mesh) : mesh_(std::move(mesh)) {}

  int rank() const override { return mesh_->rank; }
  int size() const override { return mesh_->size; }

  Ticket ticket_for(int peer) override {
    const auto bytes = mesh_->getPair(peer)->address().bytes();
    return to_hex({bytes.data(), bytes.size()});
  }

  void join(const RankPeers& peers, const OnStep& on_step) override {
    const auto address_of = [&](std::size_t peer) {
      const auto bytes = from_hex(peers.tickets.at(peer)).value_or("");
      return std::vector(bytes.begin(), bytes.end());
    };
    mesh_->connect(address_of, on_step);
  }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return std::make_unique<HostBuffer>(bytes); }
  void set_timeout(Duration /*timeout*/) override {}  // its pairs keep the one that they were made with

  void start(const Step& step, std::byte* send, std::byte* receive) override {
    const auto collective = step.operation.collective;
    if (collective == Collective::barrier) return telling_failures([&] { pass_fence(); });
    if (collective != Collective::allreduce) refuse();
    if (step.part_bytes() > INT_MAX) throw CollectiveUnsupported("Gloo over ibverbs takes sizes under 2 GiB");
    if (step.count == 0) return;
    if (send != receive) std::memcpy(receive, send, step.part_bytes());
    telling_failures([&] { ring_for(step, receive).run(); });
    if (step.operation.op == ReduceOp::avg) divide(step.operation.type, receive, step.count, size());
  }

  void send(std::span<std::byte> /*bytes*/, int /*peer*/) override { refuse(); }
  void receive(std::span<std::byte> /*bytes*/, int /*peer*/) override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    throw CollectiveUnsupported("Gloo over ibverbs has only allreduce and the barrier");
  }

  void pass_fence() {
    if (!fence_) fence_.emplace(*mesh_);
    fence_->pass();
  }

  // An algorithm registers its memory, so it is kept for as long as the calls are alike.
  gloo::Algorithm& ring_for(const Step& step, std::byte* values) {
    const std::pair wanted(step, values);
    if (ring_ && bound_to_ == wanted) return *ring_;
    pass_fence();
    ring_.reset();
    const auto count = static_cast<int>(step.count);
    const auto width = element_size(step.operation.type);
    current_reduction() = reduction_for(step.operation.type, step.operation.op);
    ring_ = width == 1   ? ring_over<std::uint8_t>(mesh_, values, count)
            : width == 2 ? ring_over<std::uint16_t>(mesh_, values, count)
            : width == 4 ? ring_over<std::uint32_t>(mesh_, values, count)
                         : ring_over<std::uint64_t>(mesh_, values, count);
    bound_to_ = wanted;
    return *ring_;
  }

  std::shared_ptr<GlooMesh> mesh_;
  std::optional<Fence> fence_;
  std::unique_ptr<gloo::Algorithm> ring_;
  std::pair<Step, std::byte*> bound_to_;
};

}  // namespace

std::unique_ptr<Communicator> gloo_over_ibverbs(const RdmaPort& port, int gid_index, int rank, int size,
                                                Duration timeout) {
  auto device = gloo::transport::ibverbs::CreateDevice({port.device, port.number, gid_index});
  return std::make_unique<GlooOverIbverbs>(std::make_shared<GlooMesh>(std::move(device), rank, size, timeout));
}

std::optional<IpAddress> gid_in_ticket(const Ticket& ticket) {
  constexpr std::size_t gid_offset = 16;  // after the LID, the queue pair's number and the sequence number
  const auto bytes = from_hex(ticket).value_or("");
  if (bytes.size() != gid_offset + IpAddress{}.bytes.size()) return std::nullopt;
  return IpAddress::from_ipv6_bytes(&bytes[gid_offset]);
}

}  // namespace ddpdoctor
