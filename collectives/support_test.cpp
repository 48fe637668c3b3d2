
#include <fmt/format.h>

#include "collectives/measure.h"

namespace ddpdoctor {

std::vector<Gap> find_gaps(Workbench& bench, const Communicator::OnStep& on_step) {
  constexpr std::uint64_t count = 64;
  std::vector<Gap> gaps;
  for (const auto& operation : support_cells()) {
    const auto [collective, type, op, root] = operation;
    on_step(fmt::format("{} of {}", name_of(collective), type_name(type)));
    bench.set_up({operation, collective == Collective::barrier ? 0 : count}, Place::out_of_place);
    bench.fill();
    try {
      bench.run();
    } catch (const CollectiveUnsupported& lack) {
      gaps.push_back({collective, type, CellFault::refused, lack.what()});
      continue;
    }
    if (const auto wrong = bench.check().first) gaps.push_back({collective, type, CellFault::wrong, wrong->text()});
  }
  return gaps;
}

}  // namespace ddpdoctor
