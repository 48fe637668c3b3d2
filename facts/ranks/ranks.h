// What came of running a real library on a group of ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "facts/launch/roster.h"
#include "facts/torch/support.h"

namespace ddpdoctor {

// cut_off: a connection broke, which is also what a peer's own failure looks like. exception: in training, an
// error of the rank's own rather than of the library.
DDPDOCTOR_ENUM(RankFault, error, timeout, wrong_value, crashed, stalled, cut_off, out_of_gpu_memory, exception)

// The values of RankFailure::step that rules tell apart. Reports hold them, so they stay as they are.
constexpr std::string_view importing_step = "importing PyTorch";
constexpr std::string_view opening_step = "opening its device";
constexpr std::string_view loading_step = "loading the data and the model";

struct RankFailure {
  int rank = 0;
  RankFault fault = RankFault::error;
  std::string step;
  std::string message;
  Position member = 0;
  bool is_silent = false;   // its watchdog gave up on it, rather than its library on a peer
  bool was_killed = false;  // from outside, by a person or for want of memory
  Strings warnings;         // NCCL's, harmless or not
  DDPDOCTOR_FIELDS(rank, fault, step, message, member, is_silent, was_killed NOT_STORED, warnings)

  bool ends_the_rank() const { return fault != RankFault::wrong_value; }
};

// By the name in NCCL's log: its own transport, or NVIDIA's plugin under its old or new name.
inline bool is_over_verbs(std::string_view network) {
  return network.starts_with("IB") || network.starts_with("NCCL RDMA Plugin");
}

// Reductions inside the NVSwitches. unbound: it is available, and NCCL could not set it up.
DDPDOCTOR_ENUM(Nvls, unknown, available, unavailable, unbound)

struct NicUse {
  std::string name;        // "mlx5_0", or where NCCL has merged two, "mlx5_0+mlx5_1"
  bool is_direct = false;  // by GPUDirect RDMA
  DDPDOCTOR_FIELDS(name, is_direct)
};

// What one rank's log says of the ways that NCCL took.
struct RankRoutes {
  Position member = 0;
  int local_rank = 0;  // among that member's
  Nvls nvls = Nvls::unknown;
  std::vector<NicUse> nics;  // not those that it reaches through another GPU
  DDPDOCTOR_FIELDS(member, local_rank, nvls, nics)
};

// A validated broadcast and allreduce, and where it was asked for, every collective with every type.
struct GroupRun {
  int ranks = 0;
  std::vector<RankFailure> failures;
  std::uint64_t timed_bytes = 0;
  Rate bus_bandwidth;
  // Each rank's share of the timed runs in which it ran or waited for a CPU, added up. Under 1, the rest went on the
  // network.
  std::optional<double> cpu_demand;
  Strings transports;  // from NCCL's log: "P2P", "SHM", "IB", "sockets" or a plugin's name
  std::optional<std::vector<Gap>> gaps;
  std::vector<int> pids;           // of timed ranks, in their order
  std::vector<RankRoutes> routes;  // of the ranks whose logs show any
  DDPDOCTOR_FIELDS(ranks, failures, timed_bytes, bus_bandwidth, transports, gaps, cpu_demand, pids, routes)

  bool has_passed() const { return failures.empty(); }
  bool has_nvls(Nvls state) const;
  bool has_gpudirect() const;
  // Takes in what other ranks of the same group saw.
  void add(const GroupRun& more);
};

}  // namespace ddpdoctor
