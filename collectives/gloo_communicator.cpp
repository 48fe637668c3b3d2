#include "collectives/gloo_communicator.h"

#include <sched.h>

#include <gloo/common/error.h>
#include <gloo/context.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>

#include "system/text.h"

namespace ddpdoctor {
namespace {

using TcpAddress = gloo::transport::tcp::Address;
constexpr GlooTicket port_count = 1 << 16;

// Gloo has one exception type for every I/O failure, so its kind is known only by its wording.
template <class Work>
void telling_failures(const Work& work) {
  try {
    work();
  } catch (const gloo::IoException& failure) {
    const auto message = lower_case(failure.what());
    const auto says = [&](std::string_view words) { return message.find(words) != std::string::npos; };
    if (says("timed out") || says("timeout")) throw CollectiveTimeout(failure.what());
    if (says("by peer") || says("broken pipe")) throw CollectiveCutOff(failure.what());
    throw;
  }
}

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

}  // namespace

class GlooCommunicator::Mesh : public gloo::Context {
 public:
  Mesh(const IpAddress& address, int own_rank, int ranks, Duration timeout) : gloo::Context(own_rank, ranks) {
    setTimeout(timeout);
    {
      const YieldingThreads yielding;
      device_ = gloo::transport::tcp::CreateDevice(address.scoped_text().c_str());
    }
    transportContext_ = device_->createContext(rank, size);
    transportContext_->setTimeout(timeout);
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank) transportContext_->createPair(peer);
    }
  }
};

GlooCommunicator::GlooCommunicator(const IpAddress& address, int rank, int size, Duration timeout, Algorithm algorithm)
    : mesh_(std::make_shared<Mesh>(address, rank, size, timeout)), calls_(mesh_, algorithm) {}

int GlooCommunicator::rank() const { return mesh_->rank; }
int GlooCommunicator::size() const { return mesh_->size; }

GlooTicket GlooCommunicator::ticket_for(int peer) const {
  const TcpAddress own(mesh_->getPair(peer)->address().bytes());
  const auto endpoint = Endpoint::from(reinterpret_cast<const sockaddr*>(&own.getSockaddr()));
  return ((own.getSeq() + 1) * port_count) + endpoint.value_or(Endpoint{}).port;
}

void GlooCommunicator::connect(int peer, const IpAddress& address, GlooTicket ticket) {
  const Endpoint endpoint{address, static_cast<Port>(ticket % port_count)};
  const TcpAddress theirs(endpoint.raw().storage, (ticket / port_count) - 1);
  telling_failures([&] { mesh_->getPair(peer)->connect(theirs.bytes()); });
}

void GlooCommunicator::set_timeout(Duration timeout) { mesh_->setTimeout(timeout); }

void GlooCommunicator::run(const Step& step, std::byte* send, std::byte* receive) {
  telling_failures([&] { calls_.run(step, send, receive); });
}

void GlooCommunicator::send(std::span<std::byte> bytes, int peer) {
  telling_failures([&] { calls_.send(bytes, peer); });
}

void GlooCommunicator::receive(std::span<std::byte> bytes, int peer) {
  telling_failures([&] { calls_.receive(bytes, peer); });
}

}  // namespace ddpdoctor
