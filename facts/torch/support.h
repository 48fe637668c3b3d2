// Which collectives and types were seen to work with a back end.
#pragma once

#include <string>
#include <vector>

#include "facts/ranks/collective.h"
#include "system/text/text.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(Backend, gloo, nccl)
DDPDOCTOR_ENUM(Tensors, cpu, cuda)
DDPDOCTOR_ENUM(CellFault, untested, refused, wrong)

constexpr std::string_view title_of(Backend backend) { return backend == Backend::gloo ? "Gloo" : "NCCL"; }

struct Gap {
  Collective collective = Collective::allreduce;
  DataType type = DataType::float32;
  CellFault fault = CellFault::untested;
  std::string reason;
  DDPDOCTOR_FIELDS(collective, type, fault, reason)
};

// Every one of support_cells() that is not among the gaps ran, and gave the right values.
struct SupportTable {
  Backend backend = Backend::gloo;
  Tensors tensors = Tensors::cpu;
  std::vector<Gap> gaps;
  DDPDOCTOR_FIELDS(backend, tensors, gaps)
};

// Each collective with each type, and the barrier once.
std::vector<Operation> support_cells();

// The PyTorch of --python.
struct TorchView {
  std::string version;  // empty where it was not imported
  std::string error;
  bool timed_out = false;
  Strings backends;  // that are built in
  int cuda_version = 0;
  int nccl_version = 0;
  std::string nccl_path;  // of the library that it loaded, or else that its environment holds
  std::vector<SupportTable> tables;
  DDPDOCTOR_FIELDS(version, error, timed_out, backends, cuda_version, nccl_version, nccl_path, tables)
};

}  // namespace ddpdoctor
