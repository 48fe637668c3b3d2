#include "facts/run.h"

#include <algorithm>

#include "facts/launch/job.h"
#include "facts/limits.h"

namespace ddpdoctor {
namespace {

bool fits(const StoreTrial& trial, std::size_t size) {
  return trial.server < size && trial.reaches.size() == size &&
         (trial.local_addrs.empty() || trial.local_addrs.size() == size);
}

bool fits(const Survey& survey, std::size_t size) {
  const auto has_known_ends = [&](const auto& each) { return std::max(each.path.from, each.path.to) < size; };
  return survey.plan.size() == size &&
         std::ranges::all_of(survey.plan, [](const auto& devices) { return devices.size() <= limits::meshes; }) &&
         std::ranges::all_of(survey.faults, has_known_ends) && std::ranges::all_of(survey.misroutes, has_known_ends);
}

bool fits(const std::vector<RankRoutes>& routes, std::size_t size) {
  return std::ranges::all_of(routes, [&](const RankRoutes& own) { return own.member < size; });
}

bool fits(const GroupRun& run, std::size_t size) {
  return fits(run.routes, size) &&
         std::ranges::all_of(run.failures, [&](const RankFailure& failure) { return failure.member < size; });
}

bool fits(const AddressTrial& trial, std::size_t size) {
  return fits(trial.survey, size) && (!trial.gloo || fits(*trial.gloo, size));
}

bool fits(const NcclRemedy& remedy, std::size_t size) {
  return remedy.plan.size() == size && remedy.changes.size() == size &&
         std::ranges::all_of(remedy.changes, is_permitted);
}

bool fits(const NcclTrial& trial, std::size_t size) {
  return !trial.members.empty() && std::ranges::max(trial.members) < size && fits(trial.run, size) &&
         (!trial.cured ||
          (trial.cured->has_passed() && fits(*trial.cured, size) && !trial.run.has_passed() && !trial.retried.empty()));
}

bool fits(const std::optional<RdmaSurvey>& survey, const Roster& roster) {
  if (!survey) return true;
  const auto exists = [&](Position member, const Rail& rail) {
    return member < roster.size() && rail.port < roster[member].host.rdma.ports.size();
  };
  for (Position i = 0; i < survey->rails.size(); ++i) {
    if (!std::ranges::all_of(survey->rails[i], [&](const Rail& rail) { return exists(i, rail); })) return false;
  }
  return survey->rails.size() == roster.size() && std::ranges::all_of(survey->tests, [&](const RdmaTest& test) {
           return exists(test.from, test.from_rail) && exists(test.to, test.to_rail);
         });
}

bool fits(const Rehearsal& rehearsal, std::size_t size) {
  return rehearsal.parts.size() == size && rehearsal.fixes.size() == size;
}

template <class Fact>
bool is_one_a_member(const std::vector<Fact>& facts, std::size_t size) {
  return facts.empty() || facts.size() == size;
}

bool fits(const DeviceExam& devices, const RunFacts& facts) {
  const auto size = facts.roster.size();
  const bool needs_views = !devices.copies.empty() || devices.rdma || devices.nccl_group || !devices.nccl_nodes.empty();
  return (!needs_views || !facts.exam.nccl.empty()) && is_one_a_member(devices.copies, size) &&
         is_one_a_member(devices.torch, size) && is_one_a_member(devices.health, size) &&
         fits(devices.rdma, facts.roster) && fits(devices.rdma_remedy, facts.roster) &&
         (!devices.nccl_group || fits(*devices.nccl_group, size)) &&
         std::ranges::all_of(devices.nccl_nodes, [&](const NcclTrial& trial) { return fits(trial, size); }) &&
         std::ranges::all_of(devices.gloo,
                             [&](const LocalGloo& each) { return each.member < size && fits(each.run, size); });
}

bool fits(const BenchFacts& bench, const RunFacts& facts) {
  const int ranks = total_ranks(facts.roster);
  const auto size = facts.roster.size();
  const auto steps = planned_steps(facts.roster, bench);
  const auto is_sound = [&](const Hop& hop) {
    return std::min(hop.from, hop.to) >= 0 && std::max(hop.from, hop.to) < ranks && hop.rate > Rate{};
  };
  const Survey* addresses = sweep_addresses(facts);
  return agreed_sweep(facts.roster) != nullptr && ranks <= limits::ranks && addresses != nullptr &&
         std::ranges::none_of(addresses->plan, &std::vector<NetDevice>::empty) && fits(bench.routes, size) &&
         (!bench.memory || (bench.memory->member < size && bench.memory->ranks > 0)) &&
         std::ranges::all_of(bench.hops, is_sound) && std::ranges::all_of(bench.retests, is_sound) &&
         std::ranges::mismatch(bench.rows, steps, {}, &Row::step).in1 == bench.rows.end() &&
         std::ranges::all_of(bench.rows, [&](const Row& row) { return is_consistent(row, ranks); }) &&
         std::ranges::all_of(bench.failures, [&](const RankFailure& failure) { return failure.member < size; });
}

template <class Part>
bool fits(const std::optional<Part>& part, std::size_t size) {
  return !part || fits(*part, size);
}

}  // namespace

const Survey* addresses_for(const ClusterFacts& facts, Backend backend) {
  const auto& exam = facts.exam;
  if (backend == Backend::nccl) return exam.nccl_addresses ? &*exam.nccl_addresses : nullptr;
  return exam.addresses ? &exam.addresses->survey : nullptr;
}

const Survey* sweep_addresses(const ClusterFacts& facts) { return addresses_for(facts, backend_of(facts.roster)); }

bool is_consistent(const RunFacts& facts) {
  const auto size = facts.roster.size();
  const auto& exam = facts.exam;
  const auto is_a_sound_part = [](const RunFacts& part) { return part.fit_part.empty() && is_consistent(part); };
  const bool probed = exam.store || exam.published || exam.addresses || exam.address_remedy || exam.after_idle;
  return facts.coordinator < size && size <= limits::members && std::ranges::all_of(facts.roster, is_plausible) &&
         (exam.profiles.size() == size || (exam.profiles.empty() && !probed)) &&
         is_one_a_member(exam.file_views, size) && is_one_a_member(exam.reverse_lookups, size) &&
         is_one_a_member(exam.torch, size) && is_one_a_member(exam.nccl, size) &&
         (!exam.nccl_addresses || !exam.nccl.empty()) && (!exam.nccl_remedy || exam.nccl_addresses) &&
         fits(exam.nccl_addresses, size) && fits(exam.nccl_remedy, size) && fits(facts.devices, facts) &&
         fits(exam.store, size) && fits(exam.store_remedy, size) && fits(exam.published, size) &&
         fits(exam.published_remedy, size) && fits(exam.addresses, size) && fits(exam.address_remedy, size) &&
         fits(exam.after_idle, size) && (!facts.bench || fits(*facts.bench, facts)) &&
         (!facts.smoke || (facts.launch().smoke && ddpdoctor::fits(*facts.smoke, facts.roster))) &&
         is_one_a_member(facts.job.members, size) && fits(facts.rehearsal, size) &&
         is_one_a_member(facts.processes, size) && std::ranges::all_of(facts.processes, is_plausible_list) &&
         facts.fit_part.size() <= 1 && std::ranges::all_of(facts.fit_part, is_a_sound_part) &&
         std::ranges::all_of(facts.training, [&](const TrainRun& run) { return ddpdoctor::fits(run, facts.roster); });
}

bool is_consistent(const Row& row, int ranks) {
  const auto exists = [&](int rank) { return rank >= 0 && rank < ranks; };
  const auto is_sound = [&](const Measurement& each) {
    return exists(each.slowest_rank) && (!each.wrong.first || exists(each.wrong.first->rank));
  };
  return is_sound(row.out_of_place) && is_sound(row.in_place);
}

}  // namespace ddpdoctor
