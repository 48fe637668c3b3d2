// Ranks that call different things, or wait for each other.
#include <ranges>

#include "diagnosis/process/analyser.h"
#include "diagnosis/rules.h"

namespace ddpdoctor {
namespace {

using CallsByRank = std::map<RankIndex, const RecordedCall*>;

constexpr std::string_view same_order =
    "Every rank must call the same collectives in the same order. Look for a branch on the rank or on the data, or an "
    "uneven "
    "number of batches, on the way to that line.";

enum class Difference : std::uint8_t { none, type, size, operation };

Difference difference_of(const CallSignature& a, const CallSignature& b) {
  if (a.name.empty() || b.name.empty()) return Difference::none;
  if (family_of(a) != family_of(b)) return Difference::operation;
  if (a.elements && b.elements && a.elements != b.elements) return Difference::size;
  return !a.type.empty() && !b.type.empty() && a.type != b.type ? Difference::type : Difference::none;
}

// The calls under the group's first number on which its ranks disagree; empty where there is none.
CallsByRank first_conflict(const RunningJob& job, const JobGroup& group) {
  struct Seen {
    const CallSignature* signature = nullptr;
    RankIndex rank = 0;
    bool differs = false;
    bool is_batch = false;
    bool has_ended = true;
  };
  std::map<std::int64_t, Seen> numbers;
  bool has_transfers = false;
  const auto for_each_call = [&](const auto& visit) {
    for (const auto& seat : group.seats) {
      for (const auto& call : job.ranks[seat.rank].trace().calls) {
        const auto& signature = job.ranks[seat.rank].trace().signature_of(call);
        if (call.group != seat.recorded) continue;
        has_transfers |= signature.peer.has_value();
        if (!signature.peer) visit(seat.rank, call, signature);
      }
    }
  };
  for_each_call([&](RankIndex rank, const RecordedCall& call, const CallSignature& signature) {
    auto& seen = numbers[call.number];
    seen.is_batch |= seen.signature != nullptr && seen.rank == rank;
    seen.differs |= seen.signature != nullptr && difference_of(*seen.signature, signature) != Difference::none;
    seen.has_ended &= call.state == CallState::ended;
    if (seen.signature == nullptr || seen.signature->name.empty()) seen.signature = &signature;
    seen.rank = rank;
  });
  const auto* first =
      first_where(numbers, [](const auto& each) { return each.second.differs && !each.second.is_batch; });
  // Some releases count a batch of sends as a collective, and then the ranks' numbers don't line up.
  if (first == nullptr || (has_transfers && first->second.has_ended)) return {};
  CallsByRank calls;
  for_each_call([&](RankIndex rank, const RecordedCall& call, const CallSignature& signature) {
    if (call.number == first->first && !signature.name.empty()) calls[rank] = &call;
  });
  return calls;
}

// Those outside the one largest set of ranks that have the same label; none where no set is the largest.
RankIndexes minority_of(const std::map<std::string, RankIndexes>& by_label) {
  std::vector<const RankIndexes*> sets;
  sets.reserve(by_label.size());
  for (const auto& [label, ranks] : by_label) sets.push_back(&ranks);
  std::ranges::sort(sets, std::greater(), [](const RankIndexes* each) { return each->size(); });
  RankIndexes odd;
  for (std::size_t i = 1; i < sets.size(); ++i) append(odd, *sets[i]);
  std::ranges::sort(odd);
  return !odd.empty() && odd.size() < sets.front()->size() ? odd : RankIndexes{};
}

// Where one side has left the loop that the other is in, it says so.
bool add_uneven_batches(Finding& finding, const RunningJob& job, const RankIndexes& some, const RankIndexes& rest) {
  for (const auto& [ahead, behind] : {std::pair(&some, &rest), std::pair(&rest, &some)}) {
    const auto loop = loop_left(job.ranks[ahead->front()].stack, job.ranks[behind->front()].stack);
    if (!loop) continue;
    const bool is_one = ahead->size() == 1;
    finding.summary = fmt::format("{} ran out of batches first: {} left the loop at {}, which {} {} still in",
                                  capitalised(ranks_text(job, *ahead)), is_one ? "it has" : "they have",
                                  loop->position(), ranks_text(job, *behind), behind->size() == 1 ? "is" : "are");
    finding.fix.text =
        "Give every rank the same number of batches, as DistributedSampler does, or put the loop under DDP's "
        "`with model.join():`. A `break` that only some ranks take ends like this too.";
    return true;
  }
  return false;
}

Finding conflict_finding(const Standstill& standstill, const JobGroup& group, const CallsByRank& calls) {
  const auto& job = standstill.job;
  const auto signature = [&](RankIndex rank) -> const CallSignature& {
    return job.ranks[rank].trace().signature_of(*calls.at(rank));
  };
  auto difference = Difference::none;
  std::map<std::string, RankIndexes> by_call;
  for (const auto& [rank, call] : calls) {
    const auto& own = signature(rank);
    difference = std::max(difference, difference_of(signature(calls.begin()->first), own));
    by_call[fmt::format("{} {} {}", family_of(own), own.elements.value_or(0), own.type)].push_back(rank);
  }
  auto odd = minority_of(by_call);
  if (odd.empty()) odd = out_of_habit(job, standstill.groups, calls);
  if (odd.size() == calls.size()) odd.clear();
  const auto& named = odd.empty() ? by_call.begin()->second : odd;
  const std::set<RankIndex> is_named(named.begin(), named.end());
  const auto rest = ranks_where(job, [&](RankIndex i) { return calls.contains(i) && !is_named.contains(i); });
  const auto call_text = [&](RankIndex rank) {
    const auto& own = signature(rank);
    return difference == Difference::operation ? own.name : fmt::format("{} on {}", own.name, own.tensors);
  };
  const bool has_ended =
      std::ranges::all_of(calls, [](const auto& each) { return each.second->state == CallState::ended; });
  Finding finding{
      .code = Code::collective_mismatch,
      .summary = fmt::format(
          "{} called {} where {} called {}, as collective {} of {}", capitalised(ranks_text(job, named)),
          call_text(named.front()), ranks_text(job, rest), call_text(rest.front()),
          fmt::group_digits(static_cast<std::uint64_t>(calls.begin()->second->number)), group.recorded.title()),
      .fix = {.text = difference == Difference::operation
                          ? std::string(same_order)
                          : fmt::format("Every rank must pass tensors of the same {}. See what makes this one differ, "
                                        "or whether a rank has added or skipped a call.",
                                        difference == Difference::size ? "size" : "type")},
      .is_undetermined = odd.empty()};
  if (has_ended) {
    finding.summary += ". The call ended without an error, so its result is garbage";
  } else if (const auto both = finding.summary; add_uneven_batches(finding, job, named, rest)) {
    finding.evidence.push_back(both);
  }
  // Where the ranks are now says nothing of a call that has ended.
  blame(finding, job, odd);
  if (has_ended) finding.evidence.clear();
  if (!has_ended && !odd.empty() && calls.at(odd.front())->state == CallState::ended)
    finding.evidence.emplace_back(
        "The rank has continued since then, so the mismatched call is shortly before that line");
  if (!has_ended) finding.symptoms = victims_text(job, standstill.waits, odd);
  return finding;
}

// Those of a knot that broke step. A rank whose call is the usual one only waits for them.
RankIndexes knot_culprits(const Standstill& standstill) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  CallsByRank recorded;
  RankIndexes unrecorded;
  std::map<std::string, RankIndexes> by_place;
  for (const auto i : waits.knot) {
    if (waits.ranks[i].recorded != nullptr) recorded[i] = waits.ranks[i].recorded;
    if (waits.ranks[i].is_unrecorded) unrecorded.push_back(i);
    if (const auto* place = job.ranks[i].place()) by_place[place->text()].push_back(i);
  }
  if (job.source == CallSource::processes) {
    // A pipeline's stages wait at different lines in any case.
    const auto is_in_transfer = [&](RankIndex i) { return errand_of(job.ranks[i].stack) == Errand::transfer; };
    return std::ranges::any_of(waits.knot, is_in_transfer) ? RankIndexes{} : minority_of(by_place);
  }
  if (job.source == CallSource::ras) return {};
  if (auto odd = out_of_habit(job, standstill.groups, recorded); !odd.empty() && odd.size() < waits.knot.size())
    return odd;
  // In a pipeline, a receive that one rank has added looks like a send that another has skipped.
  const bool is_pipeline =
      std::ranges::any_of(job.ranks, [](const RunningProcess& each) { return each.trace().has_transfers(); });
  std::erase_if(unrecorded,
                [&](RankIndex i) { return is_pipeline && errand_of(job.ranks[i].stack) == Errand::transfer; });
  return 2 * unrecorded.size() < job.ranks.size() && !recorded.empty() ? unrecorded : RankIndexes{};
}

// The shortest that a rank of the knot leads to. One that waits for anybody is taken to wait for a rank elsewhere.
RankIndexes cycle_from(const Waits& waits, RankIndex start) {
  const auto awaited_by = [&](RankIndex i) {
    const auto& wait = waits.ranks[i];
    if (wait.partner) return RankIndexes{*wait.partner};
    if (!wait.calls.empty()) return waits.calls[wait.calls.front()].absent;
    return those(waits.knot, [&](RankIndex other) { return other != i; });
  };
  std::map<RankIndex, RankIndex> reached_from;
  RankIndexes queue{start};
  for (std::size_t at = 0; at < queue.size() && !reached_from.contains(start); ++at) {
    for (const auto next : awaited_by(queue[at])) {
      if (reached_from.try_emplace(next, queue[at]).second) queue.push_back(next);
    }
  }
  RankIndexes cycle;
  for (auto i = reached_from.contains(start) ? reached_from[start] : queue.back(); i != start; i = reached_from[i])
    cycle.push_back(i);
  cycle.push_back(start);
  std::ranges::reverse(cycle);
  return cycle;
}

std::string wait_text(const Standstill& standstill, RankIndex i) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  const auto& [rank, wait] = std::tie(job.ranks[i], waits.ranks[i]);
  if (!wait.calls.empty()) {
    const auto& call = waits.calls[wait.calls.front()];
    const bool is_transfer = rank.trace().signature_of(*wait.recorded).peer.has_value();
    return fmt::format("{} waits in {} for {}", rank.name(),
                       is_transfer ? rank.trace().signature_of(*wait.recorded).name : call.title,
                       ranks_text(job, call.absent));
  }
  if (rank.stack.empty()) return rank.name() + " waits";
  const auto& innermost = rank.stack.front();
  const auto* outermost = first_where(rank.stack, [](const CodePlace& frame) {
    return !frame.is_in_torch_distributed() || frame.function == "wrapper";
  });
  const auto& called = outermost != nullptr && outermost != &innermost ? outermost[-1] : innermost;
  return fmt::format("{} waits{} at {}{}", rank.name(),
                     called.is_in_torch_distributed() ? " in " + called.function : "", rank.place()->position(),
                     rank.partner ? fmt::format(" for rank {}", *rank.partner) : "");
}

}  // namespace

std::optional<Finding> mismatched_calls(const Standstill& standstill) {
  // A call that holds the job comes before one that only spoilt its result.
  std::optional<std::pair<const JobGroup*, CallsByRank>> worst;
  for (const auto& group : standstill.groups.all()) {
    auto calls = first_conflict(standstill.job, group);
    if (calls.empty()) continue;
    const auto order = [](const CallsByRank& each) {
      return std::pair(each.begin()->second->state == CallState::ended, each.begin()->second->time);
    };
    if (!worst || order(calls) < order(worst->second)) worst = {&group, std::move(calls)};
  }
  return worst ? std::optional(conflict_finding(standstill, *worst->first, worst->second)) : std::nullopt;
}

std::optional<Finding> deadlock(const Standstill& standstill) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  std::set<std::string> places;
  for (const auto i : waits.knot) places.insert(job.ranks[i].place() != nullptr ? job.ranks[i].place()->text() : "");
  // Ranks that all wait at one line may wait for the network.
  const auto is_vague = [&](RankIndex i) { return waits.ranks[i].is_unrecorded && !waits.ranks[i].partner; };
  if (waits.knot.empty() || (std::ranges::all_of(waits.knot, is_vague) && (places.size() == 1 || places.contains(""))))
    return std::nullopt;

  const auto odd = knot_culprits(standstill);
  constexpr std::size_t most_cited = 4;
  auto cycle = cycle_from(waits, odd.empty() ? waits.knot.front() : odd.front());
  // With stacks alone, two ranks at one line would say nothing.
  if (job.source == CallSource::processes && std::ranges::all_of(cycle, is_vague)) {
    const auto is_apart = [&](RankIndex i) { return job.ranks[i].stack != job.ranks[cycle.front()].stack; };
    if (const auto* other = first_where(waits.knot, is_apart)) cycle.back() = *other;
  }
  Strings parts;
  for (const auto i : cycle | std::views::take(most_cited)) parts.push_back(wait_text(standstill, i));
  if (cycle.size() > most_cited) parts.emplace_back("and so on");
  const bool is_proven = job.source == CallSource::dumps ||
                         std::ranges::all_of(waits.knot, [&](RankIndex i) { return is_held(job.ranks[i]); });
  Finding finding{.code = Code::collective_mismatch,
                  .severity = is_proven ? Severity::error : Severity::warning,
                  .summary = fmt::format("Ranks wait for each other: {}", join(parts, "; ")),
                  .fix = {.text = std::string(same_order)},
                  .is_undetermined = odd.empty(),
                  .symptoms = victims_text(job, waits, odd)};
  const auto others = those(waits.knot, [&](RankIndex i) { return !contains(odd, i); });
  if (const auto both = finding.summary;
      !odd.empty() && !others.empty() && add_uneven_batches(finding, job, odd, others)) {
    finding.evidence.push_back(both);
  } else if (!odd.empty()) {
    finding.summary += fmt::format(". {} {} out of step", capitalised(ranks_text(job, odd)),
                                   odd.size() == 1 ? "is the one" : "are the ones");
  }
  blame(finding, job, odd);
  return finding;
}

}  // namespace ddpdoctor
