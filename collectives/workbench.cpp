#include "collectives/workbench.h"

#include "collectives/pattern.h"

namespace ddpdoctor {

void Workbench::set_up(const Step& step, Place placement) {
  step_ = step;
  const auto size = step.size(group_.size());
  if (!input_ || input_->bytes().size() < size) {
    input_.reset();
    output_.reset();
    for (auto* buffer : {&input_, &output_})
      *buffer = registration_ == BufferRegistration::none ? group_.allocate(size)
                                                          : group_.allocate_registered(size, registration_);
  }
  const bool in_place = placement == Place::in_place;
  const bool sends_all = sends_parts(step.operation.collective);
  const bool receives_all = receives_parts(step.operation.collective);
  const auto own_part = step.part_bytes() * static_cast<std::size_t>(group_.rank());
  result_ = in_place ? input_.get() : output_.get();
  send_offset_ = in_place && receives_all && !sends_all ? own_part : 0;
  receive_offset_ = in_place && sends_all && !receives_all ? own_part : 0;
}

void Workbench::fill() {
  const auto pattern = Pattern::of_rank(step_.operation, group_.rank(), group_.size(), ++salt_);
  pattern.fill(*input_, {send_offset_, step_.count * parts(sends_parts(step_.operation.collective))});
}

Wrongs Workbench::check() {
  const auto& operation = step_.operation;
  const auto collective = operation.collective;
  const int rank = group_.rank();
  const int ranks = group_.size();
  if (rank != operation.root && (collective == Collective::reduce || collective == Collective::gather)) return {};
  const auto expected = [&](std::size_t part) {
    if (reduces(collective)) {
      auto pattern = Pattern::reduced(operation, ranks, salt_);
      if (operation.op == ReduceOp::avg && group_.scales_before_adding()) pattern.allow_for_scaling(ranks);
      return pattern;
    }
    const int source = receives_parts(collective) ? static_cast<int>(part)
                       : has_root(collective)     ? operation.root
                                                  : (rank + ranks - 1) % ranks;
    return Pattern::of_rank(operation, source, ranks, salt_);
  };
  const auto position = sends_parts(collective) ? step_.count * static_cast<std::size_t>(rank) : 0;
  Wrongs all;
  for (std::size_t part = 0; part < parts(receives_parts(collective)); ++part) {
    auto wrong = expected(part).check(*result_, {receive_offset_ + (part * step_.part_bytes()), step_.count, position});
    if (wrong.first) {
      wrong.first->rank = rank;
      wrong.first->element += part * step_.count;
    }
    all.add(wrong);
  }
  return all;
}

}  // namespace ddpdoctor
