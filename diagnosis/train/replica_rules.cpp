#include <numeric>

#include "diagnosis/train/outcome.h"
#include "diagnosis/train/rules.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view named_advice =
    "Run it again. If the fault stays with that node, keep jobs off it and have its memory, GPU and network card "
    "tested; if it moves, try another version of the library.";
constexpr std::string_view unnamed_advice =
    "Repeat the run on parts of the group, and with other partners, to find the node. Have its memory, GPU and network "
    "card tested.";

class ReplicaRules {
 public:
  ReplicaRules(const Roster& roster, const TrainRun& run) : roster_(roster), run_(run), ranks_(run.paces.size()) {}

  // A rank that got something else than its peers has diverged. If all got the same, the sum lacks someone's part.
  Finding imbalance() const {
    const auto& exchange = *run_.imbalance;
    const auto where = run_.engine == Engine::native
                           ? fmt::format("bucket {} of {} at step {}", exchange.bucket + 1, run_.buckets, exchange.step)
                           : fmt::format("the gradient at step {}", exchange.step);
    const auto victims = exchange.short_changed();
    Finding finding;
    if (victims.size() < ranks_ || ranks_ == 1) {
      finding = blaming(victims, fmt::format("{} got a wrong average of {}", ranks_text(roster_, victims), where));
    } else if (auto spoilt = spoilt_part(where)) {
      return *spoilt;
    } else {
      finding = blaming(
          {}, fmt::format("Every rank got a wrong average of {}, and nothing shows which rank is at fault", where));
    }
    for (const int rank : victims) finding.evidence.push_back(fmt::format("Rank {} {}", rank, what_came(rank)));
    if (victims.size() < ranks_) finding.evidence.emplace_back("The other ranks got the sum of what all had sent");
    return finding;
  }

  Finding different_weights() const {
    std::vector<std::optional<std::string>> checksums;
    checksums.reserve(ranks_);
    for (const auto checksum : run_.checksums) checksums.emplace_back(fmt::format("{:08x}", checksum));
    const auto [usual, dissenters] = disagreement(checksums, *checksums.front());
    // At the start, rank 0 is right by definition. Later only a majority is.
    const bool is_start = run_.checksum_step == 0;
    const bool is_clear = 2 * dissenters.size() < ranks_ || (is_start && usual == checksums.front());
    std::vector<int> odd(is_clear ? dissenters.size() : ranks_);
    is_clear ? void(std::ranges::transform(dissenters, odd.begin(), [](auto rank) { return static_cast<int>(rank); }))
             : std::iota(odd.begin(), odd.end(), 0);
    const auto when = is_start ? "after rank 0's were broadcast" : fmt::format("after step {}", run_.checksum_step);
    auto finding = blaming(odd, fmt::format("The weights{} of {} differ {}{}", run_.correct ? " or buffers" : "",
                                            ranks_text(roster_, odd), is_clear ? "from the others' " : "", when));
    if (!is_clear) finding.summary += ", and no majority shows which are right";
    if (!is_clear) finding.fix.text = unnamed_advice;
    for (const auto rank : dissenters)
      finding.evidence.push_back(fmt::format("Rank {} has checksum {}, not {}", rank, *checksums[rank], usual));
    return finding;
  }

  Finding failed_audit() const {
    const auto& audit = run_.audits.back();
    const auto odd = miscomputers(audit);
    auto finding = blaming(
        odd, odd.empty()
                 ? fmt::format("The averaged gradient of step {} is not the one that the ranks' batches give, and "
                               "nothing shows which rank is at fault",
                               audit.step)
                 : fmt::format("{} computed a different gradient at step {} than other ranks get from the same batch",
                               ranks_text(roster_, odd), audit.step));
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      if (!audit.has_sent_its_own(rank))
        finding.evidence.push_back(
            fmt::format("Rank {} sent a different gradient from the one it had just computed", rank));
      const auto& error = audit.ranks[rank].error;
      if (error && *error <= GroupAudit::tolerance) continue;
      finding.evidence.push_back(fmt::format("Rank {}'s recomputation is off by {}, where {} is allowed", rank,
                                             error ? percent_text(*error) : "a value that is not finite",
                                             percent_text(GroupAudit::tolerance)));
    }
    finding.evidence.push_back(fmt::format("{} added up correctly what it was given", title_of(run_.backend)));
    if (!odd.empty()) finding.fix.text = "Run it again. If the fault stays with that node, keep jobs off it.";
    return finding;
  }

 private:
  Finding blaming(const std::vector<int>& ranks, std::string summary) const {
    return {.code = Code::replicas_diverged,
            .nodes = nodes_of_ranks(roster_, ranks),
            .summary = std::move(summary),
            .fix = {.text = std::string(ranks.empty() ? unnamed_advice : named_advice)}};
  }

  std::string_view what_came(int rank) const {
    const auto& exchange = *run_.imbalance;
    const auto& [sent, received] = exchange.ranks[static_cast<std::size_t>(rank)];
    auto before = Sketch::zero();
    for (const auto& each : exchange.sent_before) before = before.plus(each);
    // PyTorch divides inside the allreduce that is missed.
    const auto undivided = Sketch::zero().plus(sent, static_cast<double>(ranks_));
    if (!received.is_finite()) return "got values that are not finite, although every rank sent finite ones";
    if (received.norm == 0) return "got zeros";
    if (received.is_near(sent, Exchange::tolerance) || received.is_near(undivided, Exchange::tolerance))
      return "kept its own gradient: the result was dropped";
    if (before.is_near(received, Exchange::tolerance)) return "got the last step's average: the result was stale";
    return "got corrupted values";
  }

  std::optional<Finding> spoilt_part(const std::string& where) const {
    const auto& exchange = *run_.imbalance;
    const auto total = exchange.total_sent();
    const auto all_got = [&](const Sketch& sum) {
      return std::ranges::all_of(exchange.ranks,
                                 [&](const Transfer& each) { return sum.is_near(each.received, Exchange::tolerance); });
    };
    std::vector<Finding> found;
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      const auto others = total.plus(exchange.ranks[rank].sent, -1);
      const bool is_stale = !exchange.sent_before.empty() && all_got(others.plus(exchange.sent_before[rank]));
      if (!is_stale && !all_got(others)) continue;
      const std::vector culprit{static_cast<int>(rank)};
      found.push_back(
          blaming(culprit, fmt::format("The contribution of {} to {} was {}, so every rank got the same wrong average",
                                       ranks_text(roster_, culprit), where, is_stale ? "stale" : "dropped")));
      found.back().evidence = {is_stale ? "The result is the sum with that rank's gradient of the step before"
                                        : "The result is the sum of the other ranks' gradients alone"};
    }
    return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
  }

  // A batch's gradient is settled once two ranks agree on it. Whoever got something else for it computes wrongly.
  std::vector<int> miscomputers(const GroupAudit& audit) const {
    constexpr double near = GroupAudit::tolerance / 4;  // a sketch's part shows about half of a difference
    struct Opinion {
      std::size_t rank;
      const Sketch* sketch;
    };
    std::set<int> odd;
    for (std::size_t batch = 0; batch < ranks_; ++batch) {
      if (!audit.has_sent_its_own(batch)) odd.insert(static_cast<int>(batch));
      std::vector<Opinion> opinions{{batch, &audit.sent[batch]}};
      for (std::size_t behind = 0; behind < std::min<std::size_t>(ranks_, Audit::witnesses); ++behind) {
        const auto witness = (batch + ranks_ - behind) % ranks_;
        const auto& recomputed = audit.ranks[witness].recomputed;
        if (behind < recomputed.size()) opinions.push_back({witness, &recomputed[behind]});
      }
      const auto* settled = first_where(opinions, [&](const Opinion& one) {
        return std::ranges::any_of(opinions, [&](const Opinion& other) {
          return (other.rank != one.rank) && one.sketch->is_near(*other.sketch, near / 4);
        });
      });
      for (const auto& [rank, sketch] : opinions) {
        if (settled != nullptr && !settled->sketch->is_near(*sketch, near)) odd.insert(static_cast<int>(rank));
      }
    }
    return {odd.begin(), odd.end()};
  }

  const Roster& roster_;
  const TrainRun& run_;
  std::size_t ranks_;
};

}  // namespace

std::optional<Finding> replica_finding(const Roster& roster, const TrainRun& run) {
  const ReplicaRules rules(roster, run);
  if (run.imbalance) return rules.imbalance();
  if (run.weights_differ()) return rules.different_weights();
  if (run.has_failed_audit()) return rules.failed_audit();
  return std::nullopt;
}

}  // namespace ddpdoctor
