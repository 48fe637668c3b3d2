// A oneDNN primitive as a function of pointers. It brings in oneDNN's header: include it from source files only.
#pragma once

#include <initializer_list>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <vector>

#include "collectives/buffer.h"

namespace ddpdoctor {

// What all calls share, as they run one after another.
class CallContext {
 public:
  const dnnl::engine& engine() const { return engine_; }
  const dnnl::stream& stream() const { return stream_; }
  // The same memory for each call's operand at this position, so that it stays in cache.
  void* scratch(std::size_t position, std::size_t bytes);

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::map<std::size_t, std::optional<HostBuffer>> scratch_;
};

// One of oneDNN's DNNL_ARG_ roles, and the layout in which the caller keeps it.
struct Operand {
  static constexpr int no_role = 0;  // oneDNN ignores such an operand

  int role = no_role;
  dnnl::memory::desc kept;
};

// It converts only those operands that the primitive wants in another layout.
class Call {
 public:
  Call(CallContext& context, const dnnl::primitive_desc_base& description, const std::vector<Operand>& inputs,
       const std::vector<Operand>& results);

  // The inputs and then the results, in the order given.
  void operator()(std::initializer_list<const void*> addresses);

 private:
  struct Slot {
    dnnl::memory kept;
    dnnl::memory wanted;  // the same object, unless there is a conversion
    std::size_t wanted_bytes = 0;
    std::optional<dnnl::reorder> conversion;
    bool is_result = false;
  };

  CallContext& context_;
  dnnl::primitive primitive_;
  std::vector<Slot> slots_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

}  // namespace ddpdoctor
