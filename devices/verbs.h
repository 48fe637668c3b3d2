// Owned libibverbs objects. A driver can hang: use them in a watched child.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "facts/rdma/rdma.h"

namespace ddpdoctor {

struct VerbsError : std::runtime_error {
  VerbsError(std::string_view call, int error) : std::runtime_error(std::string(call) + ": " + error_text(error)) {}
  using std::runtime_error::runtime_error;
};

template <class T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

// In libibverbs' order.
Strings verbs_device_names();

// Calls throw VerbsError.
class VerbsDevice {
 public:
  explicit VerbsDevice(const std::string& name);

  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }

  std::vector<RdmaPort> ports() const;
  Owned<ibv_mr> register_memory(std::span<std::byte> bytes) const;

 private:
  Owned<ibv_context> context_;
  Owned<ibv_pd> domain_;
};

// Throws with errno where `made` is null.
template <class T>
Owned<T> owned(T* made, int (*destroy)(T*), std::string_view call) {
  if (made == nullptr) throw VerbsError(call, errno);
  return {made, destroy};
}

}  // namespace ddpdoctor
