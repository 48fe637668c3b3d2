// What Gloo's transports share. It brings in Gloo's headers: include it from source files only.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <gloo/context.h>

#include "collectives/communicator.h"

namespace ddpdoctor {

// A context with a pair for each peer, which are connected without a store.
class GlooMesh : public gloo::Context {
 public:
  GlooMesh(std::shared_ptr<gloo::transport::Device> device, int own_rank, int ranks, Duration timeout);

  // In rank order, or two ranks could wait for each other.
  void connect(const std::function<std::vector<char>(std::size_t peer)>& address_of,
               const Communicator::OnStep& on_step);
};

// In a handler: throws the current exception again, as a CollectiveTimeout or CollectiveCutOff where it is one.
[[noreturn]] void rethrow_by_kind();

template <class Work>
void telling_failures(const Work& work) {
  try {
    work();
  } catch (const std::exception&) {
    rethrow_by_kind();
  }
}

}  // namespace ddpdoctor
