
#include <cstring>

#include <fmt/format.h>

#include "collectives/backends.h"
#include "system/containers.h"
#include "system/polling.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// Collectives that NCCL lacked before 2.28 are grouped sends and receives, as PyTorch makes them.
class Nccl final : public Communicator {
 public:
  Nccl(std::unique_ptr<NcclLibrary> library, GpuLane& lane, int rank, int size)
      : library_(std::move(library)),
        version_(library_->version()),
        lane_(lane),
        rank_(rank),
        size_(size),
        token_(lane, 1) {
    if (rank == 0) id_ = library_->new_id();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  Ticket ticket_for(int /*peer*/) override { return to_hex(id_); }

  void join(const RankPeers& peers, const OnStep& on_step) override {
    on_step("ncclCommInitRank");
    if (rank_ != 0) id_ = from_hex(peers.tickets.at(0)).value_or("");
    telling_failures([&] {
      comm_ = library_->join(lane_.gpu(), id_, rank_, size_);
      settle();
    });
  }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return std::make_unique<GpuBuffer>(lane_, bytes); }
  void set_timeout(Duration timeout) override { lane_.set_timeout(timeout); }
  bool queues() const override { return true; }
  bool scales_before_adding() const override { return true; }

  void start(const Step& step, std::byte* send, std::byte* receive) override { start_together(step, send, receive, 1); }

  void start_together(const Step& step, std::byte* send, std::byte* receive, int copies) override {
    require_support(step.operation);
    const auto collective = step.operation.collective;
    if (step.count == 0 && collective != Collective::barrier) return;
    // What arrives would overwrite what is still to be sent.
    if (send == receive && is_one_of(collective, {Collective::alltoall, Collective::sendrecv})) {
      send = copy_of(send, step.size(size_));
    }
    grouped([&] {
      for (int i = 0; i < copies; ++i) queue(step, send, receive);
    });
  }

  void wait() override {
    wait_long({}, [] {});
  }

  void wait_long(Duration expected, const std::function<void()>& meanwhile) override {
    const auto look = [&] {
      comm_->is_settled();
      meanwhile();
    };
    telling_failures([&] {
      lane_.wait(look, 4 * expected);
      settle();  // a kernel also ends when NCCL gives it up
    });
  }

  // Before 2.27, nccl-tests too registers a symmetric buffer as a local one.
  std::unique_ptr<Buffer> allocate_registered(std::size_t bytes, BufferRegistration how) override {
    require(true, 19, "registered buffers");
    const bool is_window = how == BufferRegistration::symmetric && version_.is_at_least(27);
    lane_.gpu().make_current();
    return std::make_unique<GpuBuffer>(lane_, comm_->registered_memory(bytes, is_window), bytes);
  }

  std::function<void()> record(const std::function<void()>& calls) override {
    require(true, 9, "CUDA graphs");
    return lane_.gpu().record(calls);
  }

  void send(std::span<std::byte> bytes, int peer) override {
    require_support({Collective::sendrecv});
    grouped([&] { comm_->send(bytes.data(), bytes.size(), DataType::uint8, peer); });
    wait();
  }

  void receive(std::span<std::byte> bytes, int peer) override {
    require_support({Collective::sendrecv});
    grouped([&] { comm_->receive(bytes.data(), bytes.size(), DataType::uint8, peer); });
    wait();
  }

 private:
  template <class Work>
  static void telling_failures(const Work& work) {
    try {
      work();
    } catch (const NcclError& error) {
      if (error.is_remote) throw CollectiveCutOff(error.what());
      throw;
    }
  }

  void require(bool is_used, int minor, std::string_view what) const {
    if (!is_used || version_.is_at_least(minor)) return;
    throw CollectiveUnsupported(fmt::format("NCCL has {} from 2.{} on, and this is {}", what, minor, version_.text()));
  }

  void require_support(const Operation& operation) const {
    using enum Collective;
    require(is_one_of(operation.collective, {alltoall, gather, scatter, sendrecv}), 7, "sends and receives");
    require(operation.type == DataType::bfloat16, 10, "bfloat16");
    require(operation.op == ReduceOp::avg, 10, "avg");
  }

  void settle() {
    if (poll_until([&] { return comm_->is_settled(); }, lane_.timeout())) return;
    throw CollectiveTimeout("NCCL was still connecting after " + duration_text(lane_.timeout()));
  }

  template <class Calls>
  void grouped(const Calls& calls) {
    telling_failures([&] {
      comm_->begin_group();
      calls();
      comm_->end_group();
      settle();
    });
  }

  void queue(const Step& step, const std::byte* send, std::byte* receive) {
    const auto& operation = step.operation;
    const auto part = [&](int peer) { return step.part_bytes() * static_cast<std::size_t>(peer); };
    const auto send_to = [&](int peer, std::size_t offset) {
      comm_->send(send + offset, step.count, operation.type, peer);
    };
    const auto receive_from = [&](int peer, std::size_t offset) {
      comm_->receive(receive + offset, step.count, operation.type, peer);
    };
    // In place, the root's own part is where it belongs.
    const auto each_peer = [&](bool is_in_place, const auto& call) {
      for (int peer = 0; peer < size_; ++peer) {
        if (peer != rank_ || !is_in_place) call(peer, part(peer));
      }
    };
    const bool is_root = rank_ == operation.root;
    switch (operation.collective) {
      case Collective::barrier:
        return comm_->collective({{Collective::allreduce, DataType::uint8}, 1}, token_.bytes().data(),
                                 token_.bytes().data());
      case Collective::sendrecv:
        send_to((rank_ + 1) % size_, 0);
        return receive_from((rank_ + size_ - 1) % size_, 0);
      case Collective::alltoall:
        each_peer(false, send_to);
        return each_peer(false, receive_from);
      case Collective::gather: {
        const bool stays = is_root && send == receive + part(rank_);
        if (!stays) send_to(operation.root, 0);
        if (is_root) each_peer(stays, receive_from);
        return;
      }
      case Collective::scatter: {
        const bool stays = is_root && receive == send + part(rank_);
        if (is_root) each_peer(stays, send_to);
        if (!stays) receive_from(operation.root, 0);
        return;
      }
      default:
        return comm_->collective(step, send, receive);
    }
  }

  std::byte* copy_of(const std::byte* bytes, std::size_t length) {
    if (!scratch_ || scratch_->bytes().size() < length) {
      wait();
      scratch_.emplace(lane_, length);
    }
    lane_.gpu().copy(scratch_->bytes().data(), bytes, length);
    return scratch_->bytes().data();
  }

  std::unique_ptr<NcclLibrary> library_;
  NcclVersion version_;
  GpuLane& lane_;
  int rank_;
  int size_;
  std::string id_;
  GpuBuffer token_;
  std::optional<GpuBuffer> scratch_;
  std::unique_ptr<NcclComm> comm_;  // last, so that it is aborted before its memory goes
};

}  // namespace

std::unique_ptr<Communicator> nccl_communicator(std::unique_ptr<NcclLibrary> library, GpuLane& lane, int rank,
                                                int size) {
  return std::make_unique<Nccl>(std::move(library), lane, rank, size);
}

std::optional<IpAddress> root_in_ticket(const Ticket& ticket, NcclVersion version) {
  const auto id = from_hex(ticket).value_or("");
  if (id.size() != nccl_id_size) return std::nullopt;
  SocketAddress raw;
  const std::size_t magic_size = version.is_at_least(16) ? 8 : 0;
  std::memcpy(&raw.storage, &id[magic_size], id.size() - magic_size);
  const auto endpoint = Endpoint::from(raw.get());
  return endpoint ? std::optional(endpoint->address) : std::nullopt;
}

}  // namespace ddpdoctor
