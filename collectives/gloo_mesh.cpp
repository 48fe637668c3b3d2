#include "collectives/gloo_mesh.h"

#include <fmt/format.h>
#include <gloo/common/error.h>
#include <gloo/transport/context.h>
#include <gloo/transport/device.h>

#include "system/text/text.h"

namespace ddpdoctor {

GlooMesh::GlooMesh(std::shared_ptr<gloo::transport::Device> device, int own_rank, int ranks, Duration timeout)
    : gloo::Context(own_rank, ranks) {
  setTimeout(timeout);
  device_ = std::move(device);
  transportContext_ = device_->createContext(rank, size);
  transportContext_->setTimeout(timeout);
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) transportContext_->createPair(peer);
  }
}

void GlooMesh::connect(const std::function<std::vector<char>(std::size_t peer)>& address_of,
                       const Communicator::OnStep& on_step) {
  for (int peer = 0; peer < size; ++peer) {
    if (peer == rank) continue;
    on_step(fmt::format("connecting to rank {}", peer));
    telling_failures([&] { getPair(peer)->connect(address_of(static_cast<std::size_t>(peer))); });
  }
}

// Gloo has one exception type for every I/O failure, so its kind is known only by its wording.
void rethrow_by_kind() {
  try {
    throw;
  } catch (const gloo::IoException& failure) {
    const auto message = lower_case(failure.what());
    const auto says = [&](std::string_view words) { return message.find(words) != std::string::npos; };
    if (says("timed out") || says("timeout")) throw CollectiveTimeout(failure.what());
    if (says("by peer") || says("broken pipe")) throw CollectiveCutOff(failure.what());
    throw;
  }
}

}  // namespace ddpdoctor
