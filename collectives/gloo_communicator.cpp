
#include <sched.h>

#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>

#include "collectives/backends.h"
#include "collectives/gloo_calls.h"
#include "collectives/gloo_mesh.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

using TcpAddress = gloo::transport::tcp::Address;
constexpr std::int64_t port_count = 1 << 16;

// Gloo's I/O thread spins while the calling thread holds a pair's lock. Where cores are short and it preempts that
// thread on waking, it spins away a whole time slice. Threads that start while this lives never preempt on waking.
class YieldingThreads {
 public:
  YieldingThreads() : is_in_force_(::sched_getscheduler(0) == SCHED_OTHER && set_policy(SCHED_BATCH)) {}
  YieldingThreads(const YieldingThreads&) = delete;
  YieldingThreads& operator=(const YieldingThreads&) = delete;
  ~YieldingThreads() {
    if (is_in_force_) set_policy(SCHED_OTHER);
  }

 private:
  static bool set_policy(int policy) {
    const sched_param no_priority{};
    return ::sched_setscheduler(0, policy, &no_priority) == 0;
  }

  bool is_in_force_;
};

std::shared_ptr<gloo::transport::Device> tcp_device(const IpAddress& address) {
  const YieldingThreads yielding;
  return gloo::transport::tcp::CreateDevice(address.scoped_text().c_str());
}

class GlooOverTcp final : public Communicator {
 public:
  GlooOverTcp(std::shared_ptr<GlooMesh> mesh, Algorithm algorithm) : mesh_(std::move(mesh)), calls_(mesh_, algorithm) {}

  int rank() const override { return mesh_->rank; }
  int size() const override { return mesh_->size; }

  // The port and Gloo's sequence number, as one number.
  Ticket ticket_for(int peer) override {
    const TcpAddress own(mesh_->getPair(peer)->address().bytes());
    const auto endpoint = Endpoint::from(reinterpret_cast<const sockaddr*>(&own.getSockaddr()));
    return std::to_string(((own.getSeq() + 1) * port_count) + endpoint.value_or(Endpoint{}).port);
  }

  void join(const RankPeers& peers, const OnStep& on_step) override {
    const auto address_of = [&](std::size_t peer) {
      const auto number = parse_integer(peers.tickets.at(peer)).value_or(0);
      const Endpoint endpoint{peers.addresses.at(peer), static_cast<Port>(number % port_count)};
      return TcpAddress(endpoint.raw().storage, (number / port_count) - 1).bytes();
    };
    mesh_->connect(address_of, on_step);
  }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return std::make_unique<HostBuffer>(bytes); }
  void set_timeout(Duration timeout) override { mesh_->setTimeout(timeout); }

  void start(const Step& step, std::byte* send, std::byte* receive) override {
    telling_failures([&] { calls_.run(step, send, receive); });
  }

  void send(std::span<std::byte> bytes, int peer) override {
    telling_failures([&] { calls_.send(bytes, peer); });
  }

  void receive(std::span<std::byte> bytes, int peer) override {
    telling_failures([&] { calls_.receive(bytes, peer); });
  }

 private:
  std::shared_ptr<GlooMesh> mesh_;
  GlooCalls calls_;
};

}  // namespace

std::unique_ptr<Communicator> gloo_over_tcp(const IpAddress& address, int rank, int size, Duration timeout,
                                            Algorithm algorithm) {
  return std::make_unique<GlooOverTcp>(std::make_shared<GlooMesh>(tcp_device(address), rank, size, timeout), algorithm);
}

}  // namespace ddpdoctor
