// One rank of a real library, and what it says to the doctor that forked it.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "collectives/communicator.h"
#include "collectives/timings.h"
#include "facts/nccl/nccl.h"
#include "facts/ranks/ranks.h"
#include "facts/train/round.h"
#include "system/process/child.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(Fabric, gloo_tcp, gloo_ibverbs, nccl)

// Where one member's ranks stand in a group, and what they use.
struct RankPlace {
  Fabric fabric = Fabric::gloo_tcp;
  IpAddress address;      // for gloo_tcp, and for PyTorch's store
  Rail rail;              // for gloo_ibverbs
  Changes changes;        // for nccl
  std::vector<int> gpus;  // an ordinal for each rank that has CUDA tensors
  bool finds_gaps = false;
  bool is_timed = false;         // for a sweep or training
  std::optional<Engine> engine;  // for training
  int threads = 1;
  int first_rank = 0;
  int ranks = 1;
  int world_size = 1;
  DDPDOCTOR_FIELDS(fabric, address, rail, changes, gpus, finds_gaps, is_timed, engine, threads, first_rank, ranks,
                   world_size)

  // Then peers are dialled at their `address`.
  bool has_only_ports_in_tickets() const { return fabric == Fabric::gloo_tcp || engine == Engine::torch; }
};

// What the member knows by itself.
struct RankSetting {
  Duration timeout{};
  Method method;
  std::string nccl_path;
  std::vector<RdmaPort> ports;
  std::optional<Training> training;
  std::string python;
  Split split;
};

// A round of training, or part of a sweep: a row, or with no step, the hops.
struct RankTask {
  std::optional<Step> step;
  std::vector<Hop> hops;
  Duration limit{};  // for one operation
  std::optional<Round> round;
  DDPDOCTOR_FIELDS(step, hops, limit, round)
};

// What some ranks made of a task.
struct TaskResult {
  Timings out_of_place;
  Timings in_place;
  std::vector<Hop> hops;
  std::vector<RankFailure> failures;
  std::vector<RankRound> rounds;
  DDPDOCTOR_FIELDS(out_of_place, in_place, hops, failures, rounds)

  void add(const TaskResult& more);
};

// A rank sends its tickets, gets RankPeers, and sends the result of a short test. Then it answers tasks. Before each
// step, and now and then during a long one, it sends the step's name.
using RankNews = std::variant<std::string, Tickets, GroupRun, TaskResult>;

void run_rank(const ParentPipe& parent, const RankPlace& place, int local_rank, const RankSetting& setting);

}  // namespace ddpdoctor
