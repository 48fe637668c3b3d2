#include "facts/torch/support.h"

namespace ddpdoctor {

std::vector<Operation> support_cells() {
  std::vector<Operation> cells;
  for (const auto collective : all_values<Collective>()) {
    for (const auto type : all_values<DataType>()) {
      if (collective != Collective::barrier || type == DataType::float32) cells.push_back({collective, type});
    }
  }
  return cells;
}

}  // namespace ddpdoctor
