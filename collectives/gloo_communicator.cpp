#include "collectives/gloo_communicator.h"

#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/common/error.h>
#include <gloo/context.h>
#include <gloo/math.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>

#include "system/text.h"

namespace ddpdoctor {
namespace {

using TcpAddress = gloo::transport::tcp::Address;
constexpr GlooTicket port_count = 1 << 16;

// Gloo has one exception type for every I/O failure, so a timeout is known only by its wording.
template <class Operation>
void telling_timeouts(const Operation& operation) {
  try {
    operation();
  } catch (const gloo::IoException& failure) {
    const auto message = lower_case(failure.what());
    const auto says = [&](std::string_view words) { return message.find(words) != std::string::npos; };
    if (says("timed out") || says("timeout")) throw CollectiveTimeout(failure.what());
    if (says("by peer") || says("broken pipe")) throw CollectiveCutOff(failure.what());
    throw;
  }
}

}  // namespace

class GlooCommunicator::Mesh : public gloo::Context {
 public:
  Mesh(const IpAddress& address, int own_rank, int ranks, Duration timeout) : gloo::Context(own_rank, ranks) {
    setTimeout(timeout);
    device_ = gloo::transport::tcp::CreateDevice(address.scoped_text().c_str());
    transportContext_ = device_->createContext(rank, size);
    transportContext_->setTimeout(timeout);
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank) transportContext_->createPair(peer);
    }
  }
};

GlooCommunicator::GlooCommunicator(const IpAddress& address, int rank, int size, Duration timeout)
    : mesh_(std::make_shared<Mesh>(address, rank, size, timeout)) {}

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
  telling_timeouts([&] { mesh_->getPair(peer)->connect(theirs.bytes()); });
}

void GlooCommunicator::broadcast(std::span<float> values, int root) {
  gloo::BroadcastOptions options(mesh_);
  options.setOutput(values.data(), values.size());
  options.setRoot(root);
  telling_timeouts([&] { gloo::broadcast(options); });
}

void GlooCommunicator::allreduce_sum(std::span<float> values) {
  gloo::AllreduceOptions options(mesh_);
  options.setOutput(values.data(), values.size());
  options.setReduceFunction(static_cast<void (*)(void*, const void*, const void*, std::size_t)>(gloo::sum<float>));
  telling_timeouts([&] { gloo::allreduce(options); });
}

}  // namespace ddpdoctor
