#include "facts/run.h"

#include <algorithm>

#include "facts/limits.h"

namespace ddpdoctor {
namespace {

bool fits(const StoreTrial& trial, std::size_t size) {
  return trial.server < size && trial.reaches.size() == size &&
         (trial.local_addrs.empty() || trial.local_addrs.size() == size);
}

bool fits(const Survey& survey, std::size_t size) {
  return survey.plan.size() == size &&
         std::ranges::all_of(survey.plan, [](const auto& devices) { return devices.size() <= limits::meshes; }) &&
         std::ranges::all_of(survey.faults,
                             [&](const PathFault& f) { return std::max(f.path.from, f.path.to) < size; });
}

bool fits(const AddressTrial& trial, std::size_t size) {
  const auto in_roster = [&](const RankFailure& failure) { return failure.member < size; };
  return fits(trial.survey, size) && (!trial.gloo || std::ranges::all_of(trial.gloo->failures, in_roster));
}

bool fits(const BenchFacts& bench, const RunFacts& facts) {
  const int ranks = total_ranks(facts.roster);
  const auto size = facts.roster.size();
  const auto steps = planned_steps(facts.roster, bench);
  const auto is_sound = [&](const Hop& hop) {
    return std::min(hop.from, hop.to) >= 0 && std::max(hop.from, hop.to) < ranks && hop.rate > Rate{};
  };
  const auto& addresses = facts.exam.addresses;
  return agreed_sweep(facts.roster) != nullptr && ranks <= limits::gloo_ranks && addresses &&
         std::ranges::none_of(addresses->survey.plan, &std::vector<Device>::empty) &&
         (!bench.memory || (bench.memory->member < size && bench.memory->ranks > 0)) &&
         std::ranges::all_of(bench.hops, is_sound) &&
         std::ranges::mismatch(bench.rows, steps, {}, &Row::step).in1 == bench.rows.end() &&
         std::ranges::all_of(bench.rows, [&](const Row& row) { return is_consistent(row, ranks); }) &&
         std::ranges::all_of(bench.failures, [&](const RankFailure& failure) { return failure.member < size; });
}

template <class Part>
bool fits(const std::optional<Part>& part, std::size_t size) {
  return !part || fits(*part, size);
}

}  // namespace

bool is_consistent(const RunFacts& facts) {
  const auto size = facts.roster.size();
  const auto& exam = facts.exam;
  const bool probed = exam.store || exam.published || exam.addresses || exam.address_remedy || exam.after_idle;
  return facts.coordinator < size && size <= limits::members && std::ranges::all_of(facts.roster, is_plausible) &&
         (exam.profiles.size() == size || (exam.profiles.empty() && !probed)) &&
         (exam.file_views.empty() || exam.file_views.size() == size) && fits(exam.store, size) &&
         fits(exam.store_remedy, size) && fits(exam.published, size) && fits(exam.published_remedy, size) &&
         fits(exam.addresses, size) && fits(exam.address_remedy, size) && fits(exam.after_idle, size) &&
         (!facts.bench || fits(*facts.bench, facts));
}

bool is_consistent(const Row& row, int ranks) {
  const auto exists = [&](int rank) { return rank >= 0 && rank < ranks; };
  const auto is_sound = [&](const Measurement& each) {
    return exists(each.slowest_rank) && (!each.wrong.first || exists(each.wrong.first->rank));
  };
  return is_sound(row.out_of_place) && is_sound(row.in_place);
}

}  // namespace ddpdoctor
