#include "check/gloo_trial.h"

#include <algorithm>
#include <utility>

#include "facts/limits.h"

namespace ddpdoctor {
namespace {

class MeshTrial {
 public:
  MeshTrial(Inquiry& inquiry, const AddressPlan& plan, std::size_t mesh)
      : inquiry_(inquiry),
        roster_(inquiry.roster()),
        first_rank_(first_ranks(roster_)),
        run_{.ranks = total_ranks(roster_)} {
    addresses_.resize(static_cast<std::size_t>(run_.ranks));
    for (Position i = 0; i < roster_.size(); ++i) {
      std::fill_n(addresses_.begin() + first_rank_[i], roster_[i].launch.local_ranks, plan.at(i).at(mesh).address);
    }
  }

  GlooRun run() {
    const auto tickets = open();
    if (run_.failures.empty()) exercise(tickets);
    return run_;
  }

 private:
  // The tickets that each rank made, by rank.
  std::vector<GlooTickets> open() {
    std::vector<Pending<GlooOpened>> answers;
    for (Position i = 0; i < roster_.size(); ++i) {
      const GlooPlace place{addresses_[static_cast<std::size_t>(first_rank_[i])], first_rank_[i], run_.ranks};
      answers.push_back(inquiry_.ask(i, GlooOpenRequest{place, inquiry_.timing().timeout}));
    }
    std::vector<GlooTickets> tickets(addresses_.size());
    auto opened = inquiry_.collect(answers);
    for (Position i = 0; i < roster_.size(); ++i) {
      auto& own = opened[i].tickets;
      const bool complete = std::cmp_equal(own.size(), roster_[i].launch.local_ranks) &&
                            std::ranges::all_of(own, [&](const GlooTickets& t) { return t.size() == tickets.size(); });
      note_failures(i, opened[i].failures, complete);
      if (complete) std::ranges::move(own, tickets.begin() + first_rank_[i]);
    }
    return tickets;
  }

  void exercise(const std::vector<GlooTickets>& tickets) {
    std::vector<Pending<GlooRun>> answers;
    for (Position i = 0; i < roster_.size(); ++i) {
      GlooRunRequest request{.addresses = addresses_};
      for (int rank = first_rank_[i]; rank < first_rank_[i] + roster_[i].launch.local_ranks; ++rank) {
        auto& received = request.tickets.emplace_back();
        for (const auto& made : tickets) received.push_back(made[static_cast<std::size_t>(rank)]);
      }
      answers.push_back(inquiry_.ask(i, request));
    }
    await_ranks(inquiry_, answers, [&](const auto& done) { inquiry_.wait(done); });
    for (Position i = 0; i < roster_.size(); ++i) {
      const auto& answer = *answers[i];
      if (!answer) continue;
      note_failures(i, answer->failures, answer->timed_bytes > 0);
      if (i == 0 || answer->bus_bandwidth < run_.bus_bandwidth) run_.bus_bandwidth = answer->bus_bandwidth;
      run_.timed_bytes = answer->timed_bytes;
    }
  }

  void note_failures(Position member, std::vector<RankFailure> failures, bool did_the_work) {
    if (failures.empty() && !did_the_work) {
      failures.push_back({first_rank_[member], RankFault::error, "starting", "its doctor declined the test"});
    }
    for (auto& failure : failures) {
      failure.member = member;
      run_.failures.push_back(std::move(failure));
    }
  }

  Inquiry& inquiry_;
  const Roster& roster_;
  std::vector<int> first_rank_;
  std::vector<IpAddress> addresses_;
  GlooRun run_;
};

}  // namespace

GlooRun start_gloo(Inquiry& inquiry, const AddressPlan& plan) { return MeshTrial(inquiry, plan, 0).run(); }

std::optional<GlooRun> try_gloo(Inquiry& inquiry, const AddressPlan& plan) {
  if (total_ranks(inquiry.roster()) > limits::gloo_ranks) return std::nullopt;
  std::optional<GlooRun> slowest;
  for (std::size_t mesh = 0; mesh < plan.front().size(); ++mesh) {
    auto run = MeshTrial(inquiry, plan, mesh).run();
    if (!run.failures.empty()) return run;
    if (!slowest || run.bus_bandwidth < slowest->bus_bandwidth) slowest = std::move(run);
  }
  return slowest;
}

}  // namespace ddpdoctor
