
#include <algorithm>
#include <bit>

#include "diagnosis/bench/speed.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// An algorithm is a series of phases, and a phase lasts as long as its busiest link needs. Amounts are fractions of
// the collective's size.
class Traffic {
 public:
  explicit Traffic(const std::vector<std::size_t>& nodes)
      : nodes_(nodes), ranks_(nodes.size()), in_(ranks_), out_(ranks_) {}

  void ring(std::size_t distance, double amount) {
    for (std::size_t rank = 0; rank < ranks_; ++rank) flow(rank, rank + distance, amount);
  }

  void to_root(std::size_t root, double amount) {
    for (std::size_t rank = 0; rank < ranks_; ++rank) flow(rank, root, amount);
  }

  // A rank passes nothing on until it has it all, and its children share its link. If they get it at the same pace,
  // the levels take turns; if one after another, all levels overlap. TCP's sharing lands about midway.
  void tree(std::size_t root) {
    const auto pass_to = [&](std::size_t place) { flow(root + place - std::bit_floor(place), root + place, 0.5); };
    for (int depth = 1; (std::size_t{1} << depth) <= ranks_; ++depth) {
      for (std::size_t place = 1; place < ranks_; ++place) {
        if (std::popcount(place) == depth) pass_to(place);
      }
      end_phase();
    }
    for (std::size_t place = 1; place < ranks_; ++place) pass_to(place);
  }

  // Halving among pairs while the count is even, then among all that is left; and the same again backwards.
  void bcube() {
    for (std::size_t distance = 1; distance < ranks_;) {
      const auto group = ranks_ / distance % 2 == 0 ? 2 : ranks_ / distance;
      for (std::size_t rank = 0; rank < ranks_; ++rank) {
        const auto first = rank - (rank / distance % group * distance);
        for (std::size_t i = 0; i < group; ++i)
          flow(rank, first + (i * distance), 2.0 / static_cast<double>(distance * group));
      }
      end_phase();
      distance *= group;
    }
  }

  // Gives the time so far, in units of the time that the whole size takes on one link.
  double end_phase() {
    time_ += std::max(std::ranges::max(in_), std::ranges::max(out_));
    std::ranges::fill(in_, 0);
    std::ranges::fill(out_, 0);
    return time_;
  }

 private:
  void flow(std::size_t from_rank, std::size_t to_rank, double amount) {
    const auto from = nodes_[from_rank % ranks_];
    const auto to = nodes_[to_rank % ranks_];
    if (from == to) return;
    out_[from] += amount;
    in_[to] += amount;
  }

  const std::vector<std::size_t>& nodes_;
  std::size_t ranks_;
  std::vector<double> in_;
  std::vector<double> out_;
  double time_ = 0;
};

}  // namespace

double expected_share(const Operation& operation, Algorithm algorithm, const std::vector<std::size_t>& nodes,
                      Backend backend) {
  const auto ranks = nodes.size();
  const auto root = static_cast<std::size_t>(operation.root);
  const double part = 1.0 / static_cast<double>(ranks);
  Traffic traffic(nodes);
  // NCCL pipelines these round a ring that enters each node once, whatever the order of the ranks.
  const bool is_ring = !is_one_of(
      operation.collective, {Collective::alltoall, Collective::gather, Collective::scatter, Collective::sendrecv});
  if (backend == Backend::nccl && is_ring) return std::ranges::max(nodes) > 0 ? 1 : 0;
  switch (operation.collective) {
    case Collective::allreduce:
      algorithm == Algorithm::bcube ? traffic.bcube() : traffic.ring(1, 2 * (1 - part));
      break;
    case Collective::reduce_scatter:  // an allreduce in full
      traffic.ring(1, 2 * (1 - part));
      break;
    case Collective::broadcast:
      traffic.tree(root);
      break;
    case Collective::reduce:  // the whole size goes round the ring, and then the parts go to the root
      traffic.ring(1, 1);
      traffic.end_phase();
      traffic.to_root(root, part);
      break;
    case Collective::allgather:
      traffic.ring(1, 1 - part);
      break;
    case Collective::alltoall:
      for (std::size_t distance = 1; distance < ranks; ++distance) traffic.ring(distance, part);
      break;
    case Collective::gather:
    case Collective::scatter:  // the same load, the other way
      traffic.to_root(root, part);
      break;
    case Collective::sendrecv:
      traffic.ring(1, 1);
      break;
    case Collective::barrier:
      break;
  }
  const double time = traffic.end_phase();
  return time > 0 ? bus_factor(operation.collective, static_cast<int>(ranks)) / time : 0;
}

}  // namespace ddpdoctor
