
#include <map>

#include "collectives/backends.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// From the start of each buffer on the GPU to its twin, which has the same layout, so calls in place stay in place.
using Twins = std::map<std::byte*, GpuMemory>;

class StagedBuffer final : public GpuBuffer {
 public:
  StagedBuffer(GpuLane& lane, std::size_t length, Twins& twins)
      : GpuBuffer(lane, length), twins_(twins), start_(GpuBuffer::bytes().data()) {
    twins_[start_] = lane.gpu().pin(length);
  }
  StagedBuffer(const StagedBuffer&) = delete;
  StagedBuffer& operator=(const StagedBuffer&) = delete;
  ~StagedBuffer() override { twins_.erase(start_); }

 private:
  Twins& twins_;
  std::byte* start_;
};

class Staged final : public Communicator {
 public:
  Staged(std::unique_ptr<Communicator> inner, GpuLane& lane) : inner_(std::move(inner)), lane_(lane) {}

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  Ticket ticket_for(int peer) override { return inner_->ticket_for(peer); }
  void join(const RankPeers& peers, const OnStep& on_step) override { inner_->join(peers, on_step); }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    return std::make_unique<StagedBuffer>(lane_, bytes, twins_);
  }

  void set_timeout(Duration timeout) override {
    inner_->set_timeout(timeout);
    lane_.set_timeout(timeout);
  }

  void start(const Step& step, std::byte* send, std::byte* receive) override {
    if (step.count == 0) return inner_->run(step, send, receive);
    const auto collective = step.operation.collective;
    const bool is_root = rank() == step.operation.root;
    const auto length = [&](bool has_parts) { return has_parts ? step.size(size()) : step.part_bytes(); };
    if (is_root || !is_one_of(collective, {Collective::broadcast, Collective::scatter})) {
      fetch({send, length(sends_parts(collective))});
    }
    inner_->run(step, twin_of(send), twin_of(receive));
    if (is_root || !is_one_of(collective, {Collective::reduce, Collective::gather})) {
      deliver({receive, length(receives_parts(collective))});
    }
  }

  void send(std::span<std::byte> bytes, int peer) override {
    fetch(bytes);
    inner_->send({twin_of(bytes.data()), bytes.size()}, peer);
  }

  void receive(std::span<std::byte> bytes, int peer) override {
    inner_->receive({twin_of(bytes.data()), bytes.size()}, peer);
    deliver(bytes);
  }

 private:
  std::byte* twin_of(std::byte* address) const {
    const auto& [start, twin] = *std::prev(twins_.upper_bound(address));
    return twin.get() + (address - start);
  }

  void fetch(std::span<std::byte> bytes) {
    lane_.gpu().download(twin_of(bytes.data()), bytes.data(), bytes.size());
    lane_.wait();
  }

  void deliver(std::span<std::byte> bytes) {
    lane_.gpu().upload(bytes.data(), twin_of(bytes.data()), bytes.size());
    lane_.wait();
  }

  std::unique_ptr<Communicator> inner_;
  GpuLane& lane_;
  Twins twins_;
};

}  // namespace

std::unique_ptr<Communicator> staged_through_host(std::unique_ptr<Communicator> inner, GpuLane& lane) {
  return std::make_unique<Staged>(std::move(inner), lane);
}

}  // namespace ddpdoctor
