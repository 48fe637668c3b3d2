#include "diagnosis/torch/support_matrix.h"

#include <fmt/format.h>

#include "facts/launch/job.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

Support known(std::string reason) { return {false, Source::known, std::move(reason)}; }

std::optional<Support> known_limit(Backend backend, Tensors tensors, const Operation& cell) {
  const bool is_send = cell.collective == Collective::sendrecv;
  if (backend == Backend::gloo && tensors == Tensors::cuda && is_send)
    return known("PyTorch hands Gloo the GPU's address, which it can't read");
  const bool is_wide_unsigned = cell.type == DataType::uint32 || cell.type == DataType::uint64;
  if (is_wide_unsigned && (backend != Backend::gloo || !is_send)) return known("PyTorch doesn't pass these types on");
  return std::nullopt;
}

std::optional<Support> measured(const std::vector<Gap>& gaps, const Operation& cell, Source source) {
  const auto* gap =
      first_where(gaps, [&](const Gap& each) { return each.collective == cell.collective && each.type == cell.type; });
  if (gap == nullptr) return Support{true, source};
  return gap->fault == CellFault::untested ? std::nullopt : std::optional(Support{false, source, gap->reason});
}

// One node's cells for one back end and kind of tensor.
class Cells {
 public:
  Cells(const ClusterFacts& facts, Position member, Backend backend, Tensors tensors)
      : backend_(backend),
        tensors_(tensors),
        table_(torch_table(facts, member, backend, tensors)),
        run_(own_run(facts, member, backend, tensors)) {
    const auto& host = facts.roster[member].host;
    const TorchView* torch =
        facts.exam.torch.empty() || facts.exam.torch[member].version.empty() ? nullptr : &facts.exam.torch[member];
    const bool is_cuda = tensors == Tensors::cuda;
    if (backend == Backend::nccl && !is_cuda) {
      all_ = known("NCCL moves only GPU memory");
    } else if (torch != nullptr && !contains(torch->backends, name_of(backend))) {
      all_ = {false, Source::pytorch, fmt::format("PyTorch {} was built without it", torch->version)};
    } else if (torch != nullptr && is_cuda && torch->cuda_version == 0) {
      all_ = {false, Source::pytorch, fmt::format("PyTorch {} was built without CUDA", torch->version)};
    } else if (is_cuda && host.cuda.gpus.empty() && !is_one_of(host.cuda.driver, {Driver::hung, Driver::left_out})) {
      all_ = {false, Source::doctor, "no usable GPU"};
    } else if (table_ == nullptr && (run_ == nullptr || !run_->gaps)) {
      all_ = Support{};
    }
  }

  Support at(const Operation& cell) const {
    if (all_) return *all_;
    if (backend_ == Backend::gloo && tensors_ == Tensors::cuda && cell.collective == Collective::barrier) {
      return known("it doesn't wait for the GPU");
    }
    auto found = table_ != nullptr ? measured(table_->gaps, cell, Source::pytorch) : std::nullopt;
    if (!found) found = known_limit(backend_, tensors_, cell);
    if (!found && run_ != nullptr && run_->gaps) found = measured(*run_->gaps, cell, Source::doctor);
    return found.value_or(Support{});
  }

 private:
  Backend backend_;
  Tensors tensors_;
  const SupportTable* table_;
  const GroupRun* run_;
  std::optional<Support> all_;
};

std::vector<SupportBlock> blocks_of(const Cells& cells) {
  std::vector<SupportBlock> strips;  // of one collective
  for (const auto& cell : support_cells()) {
    const auto support = cells.at(cell);
    auto* strip = first_where(strips, [&](const SupportBlock& each) {
      return each.collectives.front() == cell.collective && each.support == support;
    });
    if (strip == nullptr) strip = &strips.emplace_back(SupportBlock{{cell.collective}, {}, support});
    if (cell.collective != Collective::barrier) strip->types.push_back(cell.type);
  }
  std::vector<SupportBlock> blocks;
  for (const auto& strip : strips) {
    auto* block = first_where(blocks, [&](const SupportBlock& each) {
      return each.support == strip.support && (each.types == strip.types || strip.types.empty());
    });
    block != nullptr ? block->collectives.push_back(strip.collectives.front()) : blocks.push_back(strip);
  }
  return blocks;
}

}  // namespace

const SupportTable* torch_table(const ClusterFacts& facts, Position member, Backend backend, Tensors tensors) {
  const auto& views = tensors == Tensors::cpu ? facts.exam.torch : facts.devices.torch;
  if (views.empty()) return nullptr;
  return first_where(views[member].tables,
                     [&](const SupportTable& table) { return table.backend == backend && table.tensors == tensors; });
}

const GroupRun* own_run(const ClusterFacts& facts, Position member, Backend backend, Tensors tensors) {
  if (backend == Backend::gloo) {
    const auto* local = first_where(
        facts.devices.gloo, [&](const LocalGloo& each) { return each.member == member && each.tensors == tensors; });
    return local != nullptr ? &local->run : nullptr;
  }
  const auto* trial =
      first_where(facts.devices.nccl_nodes, [&](const NcclTrial& each) { return each.members.front() == member; });
  return trial != nullptr && tensors == Tensors::cuda ? &trial->outcome() : nullptr;
}

std::vector<SupportRow> support_matrix(const ClusterFacts& facts) {
  if (facts.exam.nccl.empty() || !facts.launch().tests_support()) return {};
  const auto nodes = members_by_node(facts.roster);
  std::vector<SupportRow> rows;
  for (const auto backend : all_values<Backend>()) {
    for (const auto tensors : all_values<Tensors>()) {
      for (const auto& members : nodes) {
        auto blocks = blocks_of(Cells(facts, members.front(), backend, tensors));
        auto* row = first_where(rows, [&](const SupportRow& each) {
          return each.backend == backend && each.tensors == tensors && each.blocks == blocks;
        });
        if (row == nullptr) row = &rows.emplace_back(SupportRow{backend, tensors, {}, std::move(blocks)});
        row->nodes.push_back(facts.roster[members.front()].node);
      }
    }
  }
  return rows;
}

}  // namespace ddpdoctor
