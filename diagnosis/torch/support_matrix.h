// What PyTorch supports on each node: back end by tensor by collective by type.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "facts/cluster.h"

namespace ddpdoctor {

// pytorch: measured in the job's own. doctor: measured in the library itself. known: a documented limit of PyTorch.
DDPDOCTOR_ENUM(Source, none, pytorch, doctor, known)

struct Support {
  std::optional<bool> works;  // none where it was not tested
  Source source = Source::none;
  std::string reason;  // for a gap

  bool operator==(const Support&) const = default;
};

// Each of these collectives with each of these types. The barrier has no type.
struct SupportBlock {
  std::vector<Collective> collectives;
  std::vector<DataType> types;
  Support support;

  bool operator==(const SupportBlock&) const = default;
};

struct SupportRow {
  Backend backend{};
  Tensors tensors{};
  Strings nodes;  // that are alike in this
  std::vector<SupportBlock> blocks;
};

// Empty where the nodes were not examined.
std::vector<SupportRow> support_matrix(const ClusterFacts& facts);

// What was measured on a node's first member, or null.
const SupportTable* torch_table(const ClusterFacts& facts, Position member, Backend backend, Tensors tensors);
const GroupRun* own_run(const ClusterFacts& facts, Position member, Backend backend, Tensors tensors);

}  // namespace ddpdoctor
