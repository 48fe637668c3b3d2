#include "trials/address_search.h"

#include <utility>

#include "diagnosis/network/path_faults.h"
#include "diagnosis/network/rules.h"
#include "predict/paths.h"
#include "predict/workarounds.h"
#include "trials/rank_trial.h"

namespace ddpdoctor {
namespace {

std::optional<GroupRun> gloo_if_possible(Inquiry& inquiry, const Survey& survey) {
  return job_can_connect(survey) && !is_too_slow(survey) ? try_gloo(inquiry, survey.plan) : std::nullopt;
}

}  // namespace

AddressSearch::AddressSearch(Inquiry& inquiry, const std::vector<Profile>& profiles)
    : inquiry_(inquiry), plan_(gloo_plan(profiles)), current_(inquiry, plan_) {}

bool AddressSearch::is_sound() { return current_.has_passed() && link_local_members(inquiry_.roster(), plan_).empty(); }

void AddressSearch::hedge() {
  if (is_sound() || std::exchange(hedged_, true)) return;
  for (auto& plan : candidate_plans(inquiry_.roster(), plan_)) others_.emplace_back(inquiry_, std::move(plan));
  try_without_ifname();
}

// A hostname can lead to an address that no interface's name selects, such as a second one on lo.
void AddressSearch::try_without_ifname() {
  const auto names_one = [](const Member& member) { return member.launch.variables.contains("GLOO_SOCKET_IFNAME"); };
  if (std::ranges::none_of(inquiry_.roster(), names_one)) return;
  // A name that takes longer is no cure.
  auto plan = gloo_plan(inquiry_.collect(inquiry_.ask_all(ProfileRequest{.limit = 1s, .without_ifname = true})));
  const auto is_usable = [](const auto& devices) {
    return devices.size() == 1 && devices.front().address.is_routable();
  };
  const auto has_it = [&](const SurveyAttempt& attempt) { return attempt.plan() == plan; };
  if (plan == plan_ || !std::ranges::all_of(plan, is_usable) || !job_can_connect({.plan = plan}) ||
      std::ranges::any_of(others_, has_it))
    return;
  others_.emplace_back(inquiry_, plan);
  without_ifname_ = std::move(plan);
}

void AddressSearch::finish(Examination& exam) {
  auto& current = exam.addresses.emplace(AddressTrial{current_.result()});
  if (!is_sound()) {
    hedge();
    await_first_success(inquiry_, others_);
    exam.address_remedy = fastest_proven();
    if (!exam.address_remedy) exam.address_remedy = least_faulty();
    if (auto& remedy = exam.address_remedy) remedy->unsets_ifname = remedy->survey.plan == without_ifname_;
  }
  // One rank that is waiting for others has nobody to run a collective with.
  const bool has_company = total_ranks(inquiry_.roster()) > 1 || has_quorum(inquiry_.roster());
  if (has_company) current.gloo = gloo_if_possible(inquiry_, current.survey);
}

std::optional<AddressTrial> AddressSearch::fastest_proven() {
  // Candidates come in order of link speed and size of change. One short measurement overrules that only by a margin
  // that noise doesn't reach.
  constexpr double clearly_faster = 2.5;
  std::optional<AddressTrial> best;
  Rate to_beat;
  for (auto& attempt : others_) {
    if (!attempt.has_passed()) continue;
    AddressTrial trial{attempt.result(), try_gloo(inquiry_, attempt.result().plan)};
    const auto rate = trial.gloo_passed() ? trial.gloo.value_or(GroupRun{}).bus_bandwidth : Rate{};
    if (best && rate <= to_beat) continue;
    best = std::move(trial);
    to_beat = {rate.bytes_per_second * clearly_faster};
  }
  return best;
}

std::optional<AddressTrial> AddressSearch::least_faulty() {
  const Survey* best = nullptr;
  for (auto& attempt : others_) {
    const auto& survey = attempt.result();
    if (best == nullptr || badness(inquiry_.roster(), survey) < badness(inquiry_.roster(), *best)) best = &survey;
  }
  if (best == nullptr) return std::nullopt;
  return AddressTrial{*best, gloo_if_possible(inquiry_, *best)};
}

}  // namespace ddpdoctor
