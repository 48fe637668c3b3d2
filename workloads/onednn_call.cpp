#include "workloads/onednn_call.h"

namespace ddpdoctor {

void* CallContext::scratch(std::size_t position, std::size_t bytes) {
  auto& buffer = scratch_[position];
  if (!buffer || buffer->bytes().size() < bytes) buffer.emplace(bytes);
  return buffer->bytes().data();
}

Call::Call(CallContext& context, const dnnl::primitive_desc_base& description, const std::vector<Operand>& inputs,
           const std::vector<Operand>& results)
    : context_(context), primitive_(description.get()) {
  const auto add = [&](const Operand& operand, bool is_result) {
    const dnnl::memory kept(operand.kept, context.engine(), DNNL_MEMORY_NONE);
    Slot slot{.kept = kept, .wanted = kept, .is_result = is_result};
    // It has no layout for an operand that only other versions of oneDNN read.
    const auto wanted = description.query_md(dnnl::query::exec_arg_md, operand.role);
    if (!wanted.is_zero() && wanted != operand.kept) {
      slot.wanted = dnnl::memory(wanted, context.engine(), DNNL_MEMORY_NONE);
      slot.wanted_bytes = wanted.get_size();
      slot.conversion = is_result ? dnnl::reorder(slot.wanted, kept) : dnnl::reorder(kept, slot.wanted);
      context.scratch(slots_.size(), slot.wanted_bytes);
    }
    arguments_[operand.role] = slot.wanted;
    slots_.push_back(std::move(slot));
  };
  for (const auto& operand : inputs) add(operand, false);
  for (const auto& operand : results) add(operand, true);
}

void Call::operator()(std::initializer_list<const void*> addresses) {
  std::size_t position = 0;
  for (const void* address : addresses) {
    auto& slot = slots_.at(position);
    slot.kept.set_data_handle(const_cast<void*>(address));
    if (slot.conversion) slot.wanted.set_data_handle(context_.scratch(position, slot.wanted_bytes));
    if (slot.conversion && !slot.is_result) slot.conversion->execute(context_.stream(), slot.kept, slot.wanted);
    ++position;
  }
  primitive_.execute(context_.stream(), arguments_);
  for (auto& slot : slots_) {
    if (slot.conversion && slot.is_result) slot.conversion->execute(context_.stream(), slot.wanted, slot.kept);
  }
}

}  // namespace ddpdoctor
