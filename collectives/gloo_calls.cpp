#include "collectives/gloo_calls.h"

#include <cstring>

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/scatter.h>
#include <gloo/types.h>

#include "collectives/kernels.h"

namespace ddpdoctor {
namespace {

// Gloo's own collectives take prefixes up to 8.
constexpr std::uint8_t point_to_point_prefix = 0x40;

gloo::Slot point_to_point() { return gloo::Slot::build(point_to_point_prefix, 0); }

template <class Options>
void set_up_reduction(Options& options, const Step& step, std::byte* send, std::byte* receive) {
  with_element_type(step.operation.type, [&]<class T>(T /*example*/) {
    if (send != receive) options.setInput(reinterpret_cast<T*>(send), step.count);
    options.setOutput(reinterpret_cast<T*>(receive), step.count);
  });
  options.setReduceFunction(reduction_for(step.operation.type, step.operation.op));
}

}  // namespace

void GlooCalls::run(const Step& step, std::byte* send, std::byte* receive) {
  if (step.count == 0 && step.operation.collective != Collective::barrier)
    return;  // Gloo's allgather would divide by it
  switch (step.operation.collective) {
    case Collective::allreduce:
      if (algorithm_ == Algorithm::bcube) scratch_.reset();  // it makes a buffer of the whole size itself
      allreduce(step, send, receive, algorithm_);
      return finish_average(step, receive);
    case Collective::broadcast:
      return broadcast(step, send, receive);
    case Collective::reduce:
      return reduce(step, send, receive);
    case Collective::allgather:
      return allgather(step.part_bytes(), send, receive);
    case Collective::reduce_scatter:
      return reduce_scatter(step, send, receive);
    case Collective::alltoall:
      return alltoall(step.part_bytes(), send, receive);
    case Collective::gather:
      return gather(step, send, receive);
    case Collective::scatter:
      return scatter(step, send, receive);
    case Collective::sendrecv:
      return shift(step.part_bytes(), send, receive);
    case Collective::barrier:
      break;
  }
  gloo::BarrierOptions options(context_);
  gloo::barrier(options);
}

void GlooCalls::send(std::span<std::byte> bytes, int peer) {
  const auto buffer = context_->createUnboundBuffer(bytes.data(), bytes.size());
  buffer->send(peer, point_to_point());
  buffer->waitSend(context_->getTimeout());
}

void GlooCalls::receive(std::span<std::byte> bytes, int peer) {
  const auto buffer = context_->createUnboundBuffer(bytes.data(), bytes.size());
  buffer->recv(peer, point_to_point());
  buffer->waitRecv(context_->getTimeout());
}

void GlooCalls::allreduce(const Step& step, std::byte* send, std::byte* receive, Algorithm algorithm) {
  using Choice = gloo::AllreduceOptions::Algorithm;
  gloo::AllreduceOptions options(context_);
  set_up_reduction(options, step, send, receive);
  options.setAlgorithm(algorithm == Algorithm::bcube ? Choice::BCUBE : Choice::RING);
  gloo::allreduce(options);
}

void GlooCalls::reduce(const Step& step, std::byte* send, std::byte* receive) {
  gloo::ReduceOptions options(context_);
  set_up_reduction(options, step, send, receive);
  options.setRoot(step.operation.root);
  gloo::reduce(options);
  if (context_->rank == step.operation.root) finish_average(step, receive);
}

// PyTorch reduces a copy of everything, and keeps its own part.
void GlooCalls::reduce_scatter(const Step& step, const std::byte* send, std::byte* receive) {
  const auto part = step.part_bytes();
  auto* whole = copy_of(send, part * ranks());
  allreduce({step.operation, step.count * ranks()}, whole, whole, Algorithm::ring);
  std::memcpy(receive, whole + own_offset(part), part);
  finish_average(step, receive);
}

void GlooCalls::broadcast(const Step& step, std::byte* send, std::byte* receive) {
  gloo::BroadcastOptions options(context_);
  if (send != receive && context_->rank == step.operation.root) options.setInput(send, step.part_bytes());
  options.setOutput(receive, step.part_bytes());
  options.setRoot(step.operation.root);
  gloo::broadcast(options);
}

void GlooCalls::allgather(std::size_t part, std::byte* send, std::byte* receive) {
  gloo::AllgatherOptions options(context_);
  if (send != receive + own_offset(part)) options.setInput(send, part);
  options.setOutput(receive, part * ranks());
  gloo::allgather(options);
}

void GlooCalls::alltoall(std::size_t part, std::byte* send, std::byte* receive) {
  const auto length = part * ranks();
  gloo::AlltoallOptions options(context_);
  options.setInput(send == receive ? copy_of(send, length) : send, length);
  options.setOutput(receive, length);
  gloo::alltoall(options);
}

void GlooCalls::gather(const Step& step, std::byte* send, std::byte* receive) {
  gloo::GatherOptions options(context_);
  options.setInput(send, step.part_bytes());
  if (context_->rank == step.operation.root) options.setOutput(receive, step.part_bytes() * ranks());
  options.setRoot(step.operation.root);
  gloo::gather(options);
}

void GlooCalls::scatter(const Step& step, std::byte* send, std::byte* receive) {
  const auto part = step.part_bytes();
  gloo::ScatterOptions options(context_);
  if (context_->rank == step.operation.root) {
    std::vector<std::byte*> parts(ranks());
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = send + (i * part);
    options.setInputs(parts, part);
  }
  options.setOutput(receive, part);
  options.setRoot(step.operation.root);
  gloo::scatter(options);
}

// Each rank sends to the next.
void GlooCalls::shift(std::size_t length, std::byte* send, std::byte* receive) {
  const int size = context_->size;
  if (size == 1) {
    std::memmove(receive, send, length);
    return;
  }
  const auto outgoing = context_->createUnboundBuffer(send == receive ? copy_of(send, length) : send, length);
  const auto incoming = context_->createUnboundBuffer(receive, length);
  // With two ranks, the notice that this one is ready would otherwise queue behind its own data.
  incoming->recv((context_->rank + size - 1) % size, point_to_point());
  outgoing->send((context_->rank + 1) % size, point_to_point());
  incoming->waitRecv(context_->getTimeout());
  outgoing->waitSend(context_->getTimeout());
}

void GlooCalls::finish_average(const Step& step, std::byte* sums) const {
  if (step.operation.op == ReduceOp::avg) divide(step.operation.type, sums, step.count, context_->size);
}

std::byte* GlooCalls::copy_of(const std::byte* bytes, std::size_t length) {
  if (!scratch_ || scratch_->bytes().size() < length) scratch_.emplace(length);
  scratch_->store(0, {bytes, length});
  return scratch_->bytes().data();
}

std::size_t GlooCalls::ranks() const { return static_cast<std::size_t>(context_->size); }
std::size_t GlooCalls::own_offset(std::size_t part) const { return part * static_cast<std::size_t>(context_->rank); }

}  // namespace ddpdoctor
