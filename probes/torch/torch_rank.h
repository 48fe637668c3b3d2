#pragma once

#include "probes/ranks/rank_process.h"
#include "workloads/resnet.h"

namespace ddpdoctor {

// Like run_rank(), but the process becomes the job's interpreter, which runs torch_rank.py.
void run_torch_rank(const ParentPipe& parent, const RankPlace& place, int local_rank, const RankSetting& setting);

// What that script is told. A file in memory holds floats (the rank's first weights, then each step's learning rate)
// and after them bytes (the pixels, then the labels).
struct TorchJob {
  int rank = 0;
  int ranks = 1;
  std::string backend;
  std::string device;
  int threads = 1;
  Duration timeout{};
  std::vector<LayerPlan> layers;
  DataView data;
  int batch_size = 0;
  std::uint32_t seed = 0;
  int steps = 0;
  double momentum = 0;
  double weight_decay = 0;
  int file = -1;
  IpAddress address;  // its own, on the job's network
  std::string importing{importing_step};
  std::string opening{opening_step};
  DDPDOCTOR_FIELDS(rank, ranks, backend, device, threads, timeout, layers, data, batch_size, seed, steps, momentum,
                   weight_decay, file, address, importing, opening)
};

}  // namespace ddpdoctor
