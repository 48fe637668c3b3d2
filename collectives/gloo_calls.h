#pragma once

#include <memory>
#include <optional>

#include "collectives/buffer.h"
#include "facts/ranks/collective.h"

namespace gloo {
class Context;
}  // namespace gloo

namespace ddpdoctor {

// Each collective in the Gloo calls that PyTorch makes for it, so that the figures predict a job's.
class GlooCalls {
 public:
  GlooCalls(std::shared_ptr<gloo::Context> context, Algorithm algorithm)
      : context_(std::move(context)), algorithm_(algorithm) {}

  void run(const Step& step, std::byte* send, std::byte* receive);
  void send(std::span<std::byte> bytes, int peer);
  void receive(std::span<std::byte> bytes, int peer);

 private:
  void allreduce(const Step& step, std::byte* send, std::byte* receive, Algorithm algorithm);
  void reduce(const Step& step, std::byte* send, std::byte* receive);
  void reduce_scatter(const Step& step, const std::byte* send, std::byte* receive);
  void broadcast(const Step& step, std::byte* send, std::byte* receive);
  void allgather(std::size_t part, std::byte* send, std::byte* receive);
  void alltoall(std::size_t part, std::byte* send, std::byte* receive);
  void gather(const Step& step, std::byte* send, std::byte* receive);
  void scatter(const Step& step, std::byte* send, std::byte* receive);
  void shift(std::size_t length, std::byte* send, std::byte* receive);
  void finish_average(const Step& step, std::byte* sums) const;
  std::byte* copy_of(const std::byte* bytes, std::size_t length);
  std::size_t ranks() const;
  std::size_t own_offset(std::size_t part) const;

  std::shared_ptr<gloo::Context> context_;
  Algorithm algorithm_;
  std::optional<HostBuffer> scratch_;
};

}  // namespace ddpdoctor
