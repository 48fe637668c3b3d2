#include "trials/survey_attempt.h"

#include "predict/paths.h"

namespace ddpdoctor {
namespace {

// The paths of a node share its link. Where that link is shown to trickle, one of them can get nothing for seconds,
// which is no sign of a black hole or a filter.
void count_starved_paths_as_slow(std::vector<PathFault>& faults) {
  std::map<Position, std::size_t> slow_paths_at;
  std::size_t slow_paths = 0;
  for (const auto& [path, result] : faults) {
    if (result.outcome != PathOutcome::too_slow) continue;
    ++slow_paths;
    ++slow_paths_at[path.from];
    ++slow_paths_at[path.to];
  }
  if (slow_paths == 0) return;
  for (auto& [path, result] : faults) {
    const bool shares_that_link = std::max(slow_paths_at[path.from], slow_paths_at[path.to]) >= slow_paths;
    const bool heard_nothing = result.outcome == PathOutcome::stalled ||
                               (result.outcome == PathOutcome::not_connected &&
                                is_one_of(result.connection.contact, {Contact::silent, Contact::opened}));
    if (heard_nothing && shares_that_link) result.outcome = PathOutcome::too_slow;
  }
}

}  // namespace

SurveyAttempt::SurveyAttempt(Inquiry& inquiry, AddressPlan plan, Duration idle, Backend backend)
    : inquiry_(&inquiry), idle_(idle), survey_{.plan = std::move(plan), .backend = backend} {
  const auto& roster = inquiry.roster();
  const auto& timing = inquiry.timing();
  auto paths = paths_of(roster, survey_.plan, backend);
  if (idle > 0s) std::erase_if(paths, [](const Path& path) { return !path.is_dialled(); });

  std::map<std::pair<Position, IpAddress>, Pending<Listening>> listeners;
  std::vector<Pending<Listening>> asked;
  for (const auto& path : paths) {
    auto& listener = listeners[{path.to, path.to_address}];
    if (listener) continue;
    listener = asked.emplace_back(inquiry.ask(path.to, ListenRequest{path.to_address, timing.timeout}));
  }
  inquiry.wait([&] { return all_in(asked); });

  const auto patience = idle > 0s ? timing.patience() : inquiry.patience_left();
  for (const auto& path : paths) {
    const auto listener = listeners.at({path.to, path.to_address})->value_or(Listening{});
    if (leads_home(roster, path)) {
      survey_.faults.push_back({path, {.outcome = PathOutcome::leads_home}});
    } else if (listener.ports.empty()) {
      const auto outcome = listener.error.empty() ? PathOutcome::not_connected : PathOutcome::cannot_listen;
      survey_.faults.push_back({path, {.outcome = outcome, .error = listener.error}});
    } else {
      PathRequest request{roster[path.to].id, path.to_address, listener.ports, patience, timing.timeout, idle};
      if (!path.is_dialled() && path.from_address.ipv6 == path.to_address.ipv6)
        request.answers_from = path.from_address;
      pending_.emplace_back(path, inquiry.ask(path.from, request));
    }
  }
}

bool SurveyAttempt::has_ended() {
  for (; !pending_.empty(); pending_.pop_front()) {
    auto& [path, answer] = pending_.front();
    auto& result = *answer;
    if (!result) return false;
    const auto is_of_its_node = [from = path.from](const Misroute& known) { return known.path.from == from; };
    if (is_misrouted(inquiry_->roster(), path, result->leaves_by) &&
        std::ranges::none_of(survey_.misroutes, is_of_its_node))
      survey_.misroutes.push_back({path, result->leaves_by});
    if (result->outcome != PathOutcome::passed) survey_.faults.push_back({path, std::move(*result)});
  }
  return true;
}

bool SurveyAttempt::has_passed() { return has_ended() && survey_.faults.empty() && job_can_connect(survey_); }

const Survey& SurveyAttempt::result() {
  inquiry_->wait([this] { return has_ended(); }, idle_);
  count_starved_paths_as_slow(survey_.faults);
  return survey_;
}

}  // namespace ddpdoctor
