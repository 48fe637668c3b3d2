#include <cmath>

#include "diagnosis/process/stragglers.h"
#include "diagnosis/process/words.h"
#include "diagnosis/rules.h"

namespace ddpdoctor {
namespace {

struct SlowCause {
  std::string text;  // completes "The time goes to ..."
  std::string advice;
  std::string evidence;
  double certainty = 0;  // how many times the noise of its measure the difference is
};

// Where a late rank spends more of its time than the ranks that do the same work.
class TimeComparison {
 public:
  TimeComparison(const RunningJob& job, RankIndex late) : rank_(job.ranks[late]) {
    const auto own = rank_.lateness.value_or(Lateness{});
    lost_ = seconds(own.cost) / seconds(own.step);
    constexpr std::size_t enough = 32;
    for (const auto& each : job.ranks) {
      const bool is_like = each.lateness && each.lateness->role == own.role;
      if (is_like && !is_straggling(*each.lateness) && peers_.size() < enough) peers_.push_back(&each);
    }
    samples_ = std::max(seconds(job.watched) * stack_samples_a_second, 1.0);
  }

  std::optional<SlowCause> cause() const {
    if (peers_.empty()) return std::nullopt;
    constexpr double counter_noise = 0.01;
    const auto starved = compare(&RunningProcess::starved);
    const auto running = compare(&RunningProcess::running);
    // One that computes longer on a busy node also waits longer for a CPU.
    if (explains(starved) && starved.excess() > 1.5 * running.excess()) {
      return SlowCause{"waiting for a CPU",
                       "Something else runs on its CPUs, or its cgroup's limit is too low. See `top` there, `taskset "
                       "-cp` for its pid, and the job's --cpus-per-task.",
                       starved.text("waited for a CPU"), starved.excess() / counter_noise};
    }
    const auto loading = compare([](const RunningProcess& each) {
      return share_of(each, [](const TimeShare& part) { return part.errand == Errand::loader; });
    });
    if (explains(loading)) {
      return SlowCause{"its DataLoader",
                       "See how fast that node reads the data, and whether this rank's samples are larger. More "
                       "`num_workers` can hide it.",
                       loading.text("was in its DataLoader"), certainty_of(loading)};
    }
    const auto* line = line_with_most_excess();
    const auto at = line != nullptr ? " at " + line->position() : "";
    // NCCL's ranks spin while they wait, so there the CPU says nothing.
    if (!rank_.has_nccl && explains({running.own + starved.own, running.usual + starved.usual})) {
      return SlowCause{"its computing" + at,
                       "Check whether this rank has more to do, as with longer samples or logging, or whether its "
                       "node's CPUs are slower.",
                       running.text("computed"), running.excess() / counter_noise};
    }
    if (line == nullptr) return std::nullopt;
    return SlowCause{"its own work" + at, "See why that line takes longer on this rank than on the others.",
                     at_line(*line).text("was at " + place_text(*line) + ","), certainty_of(at_line(*line))};
  }

 private:
  struct Shares {
    double own = 0;
    double usual = 0;

    double excess() const { return own - usual; }
    std::string text(std::string_view what) const {
      return fmt::format("it {} for {:.0f}% of the time, and the others for {:.0f}%", what, 100 * own, 100 * usual);
    }
  };

  template <class Holds>
  static double share_of(const RunningProcess& rank, const Holds& holds) {
    double sum = 0;
    for (const auto& part : rank.time_shares) sum += holds(part) ? part.share : 0;
    return sum;
  }

  template <class Measure>
  Shares compare(const Measure& measure) const {
    std::vector<double> theirs;
    theirs.reserve(peers_.size());
    for (const auto* peer : peers_) theirs.push_back(std::invoke(measure, *peer));
    return {std::invoke(measure, rank_), lower_median(std::move(theirs))};
  }

  double certainty_of(const Shares& sampled) const {
    const auto variance = [](double share) { return std::max(share * (1 - share), 0.01); };
    return sampled.excess() / std::sqrt((variance(sampled.own) + variance(sampled.usual)) / samples_);
  }

  bool explains(const Shares& shares) const { return shares.excess() >= 0.4 * lost_; }

  Shares at_line(const CodePlace& line) const {
    return compare([&](const RunningProcess& each) {
      return share_of(
          each, [&](const TimeShare& part) { return !can_be_a_wait(part.errand) && part.place.text() == line.text(); });
    });
  }

  // Null unless its work as a whole takes longer too.
  const CodePlace* line_with_most_excess() const {
    const auto working = compare([](const RunningProcess& each) {
      return share_of(each, [](const TimeShare& part) { return !can_be_a_wait(part.errand); });
    });
    const auto& parts = rank_.time_shares;
    const auto most = std::ranges::max_element(
        parts, {}, [&](const TimeShare& part) { return part.place.file.empty() ? 0 : at_line(part.place).excess(); });
    return most != parts.end() && explains(working) && at_line(most->place).excess() > 0 ? &most->place : nullptr;
  }

  const RunningProcess& rank_;
  std::vector<const RunningProcess*> peers_;
  double lost_ = 0;  // the share of a step
  double samples_ = 1;
};

// A stage of a pipeline is also late where another stage is slow. So of late ranks whose work differs, only those count
// whose own work surely takes longer. Empty where none stands out.
RankIndexes surest_of(const RunningJob& job, const RankIndexes& late) {
  const auto role_of_rank = [&](RankIndex i) { return job.ranks[i].lateness.value_or(Lateness{}).role; };
  std::map<std::size_t, double> certainties;
  for (const auto i : late) {
    auto& best = certainties[role_of_rank(i)];
    best = std::max(best, TimeComparison(job, i).cause().value_or(SlowCause{}).certainty);
  }
  const auto surest = *std::ranges::max_element(certainties, {}, [](const auto& each) { return each.second; });
  const auto is_rival = [&](const auto& each) {
    return each.first != surest.first && each.second > surest.second - 1.5;
  };
  if (std::ranges::any_of(certainties, is_rival)) return {};
  return those(late, [&](RankIndex i) { return role_of_rank(i) == surest.first; });
}

}  // namespace

std::optional<Finding> straggler(const RunningJob& job) {
  auto late =
      ranks_where(job, [&](RankIndex i) { return job.ranks[i].lateness && is_straggling(*job.ranks[i].lateness); });
  if (late.empty()) return std::nullopt;
  const auto sure = surest_of(job, late);
  if (!sure.empty()) late = sure;
  const auto worst =
      *std::ranges::max_element(late, {}, [&](RankIndex i) { return job.ranks[i].lateness.value_or(Lateness{}).cost; });
  const auto lateness = job.ranks[worst].lateness.value_or(Lateness{});
  const auto cause = sure.empty() ? std::nullopt : TimeComparison(job, worst).cause();
  Finding finding{
      .code = Code::slow_rank,
      .severity = Severity::warning,
      .summary = fmt::format("The others wait for {}, which costs {} of each step's {} ({:.0f}%)",
                             ranks_text(job, late), latency_text(lateness.cost), latency_text(lateness.step),
                             100 * seconds(lateness.cost) / seconds(lateness.step)),
      .evidence = {fmt::format("{} came late in {} of the last {} steps", job.ranks[worst].title(), lateness.late_in,
                               lateness.steps)},
      .fix = {.text =
                  cause ? cause->advice
                  : job.ranks[worst].time_shares.empty()
                      ? "Install py-spy (pip install py-spy) and run `ddpdoctor ps` again to see where the time goes."
                  : sure.empty()
                      ? "One of them holds up the rest. To find out which, watch for longer: run `ddpdoctor ps "
                        "--interval 20`."
                      : "Its own code takes no longer than the others', so suspect its link or its GPU: `ddpdoctor "
                        "smoke` tests them."},
      .is_undetermined = sure.empty(),
      .symptom = ""};
  if (cause) {
    finding.summary += ". The time goes to " + cause->text;
    finding.evidence.push_back(cause->evidence);
  }
  if (finding.is_undetermined) return finding;
  const auto evidence = finding.evidence;
  blame(finding, job, late);
  finding.evidence = evidence;
  return finding;
}

}  // namespace ddpdoctor
