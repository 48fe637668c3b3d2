#include <fmt/format.h>

#include "commands/smoke/link_tester.h"
#include "commands/smoke/stages.h"
#include "diagnosis/smoke/links.h"
#include "diagnosis/smoke/rules.h"
#include "predict/paths.h"

namespace ddpdoctor {
namespace {

// With fewer partners, a node can't be told from its link.
constexpr std::size_t least_rounds = 3;
constexpr std::size_t most_tests = 1 << 14;  // of one network, so that the facts stay small
constexpr Duration stream_length = 300ms;

class LinkRun {
 public:
  LinkRun(Inquiry& inquiry, RunFacts& facts, Positions nodes, bool is_rdma, const Callback& look,
          const std::function<void(const std::string&)>& on_testing)
      : inquiry_(inquiry),
        facts_(facts),
        nodes_(std::move(nodes)),
        is_rdma_(is_rdma),
        look_(look),
        on_testing_(on_testing),
        tester_(inquiry, facts, is_rdma ? Positions{} : nodes_) {}

  void survey(Duration time, double overrun) {
    const auto start = Clock::now();
    const auto rounds = survey_rounds(nodes_.size());
    const auto length = std::clamp<Duration>(time / 5 / static_cast<Duration::rep>(rounds), 180ms, stream_length);
    const auto most_rounds = std::min(rounds, std::max(least_rounds, most_tests / nodes_.size()));
    // The last third is kept for suspects.
    for (std::size_t round = 0; round < most_rounds && (round < least_rounds || since(start) < time * 2 / 3); ++round) {
      on_testing_(fmt::format("Testing links{}: round {} of {}", is_rdma_ ? " over RDMA" : "", round + 1, rounds));
      const auto edges = edges_in_round(nodes_, round);
      measure({.edges = edges, .counts_losses = true}, false, length);
      measure({.edges = reversed(edges), .counts_losses = true}, false, length);
    }
    // Naming a node matters more than the later stages, so it may take from their time.
    retest(start + std::chrono::floor<Duration>(time * (1 + overrun)));
    inquiry_.confirm();
  }

 private:
  void retest(Instant deadline) {
    if (next_tests().edges.empty()) return;
    look_();
    const auto before = tests_kept_;
    for (auto next = next_tests(); !next.edges.empty() && Clock::now() < deadline && tests_kept_ - before < most_tests;
         next = next_tests()) {
      const auto [from, to] = next.edges.front();
      const bool is_alone = next.purpose == LinkPurpose::survey;
      on_testing_(is_alone ? fmt::format("Testing {} -> {} alone", facts_.roster[from].node, facts_.roster[to].node)
                           : "Testing which links share a path");
      // One stream can hold up the start of another on its path, and they count only while they overlap.
      if (!measure(next, is_alone, is_alone ? stream_length : 3 * stream_length)) break;
    }
    look_();
  }

  NextTests next_tests() const {
    for (const auto& survey : facts_.smoke->links) {
      if (survey.is_rdma() != is_rdma_) continue;
      if (auto next = links_of(facts_, survey).next; !next.edges.empty()) return next;
    }
    return {};
  }

  // Whether anything was measured.
  bool measure(const NextTests& next, bool is_alone, Duration length) {
    if (inquiry_.is_disturbed()) return false;
    auto tests = is_rdma_ ? tester_.over_rdma(next.edges) : tester_.over_tcp(next.edges, length, next.counts_losses);
    ++round_;
    auto& surveys = facts_.smoke->links;
    for (auto& [network, test] : tests) {
      std::tie(test.was_alone, test.purpose, test.round) = std::tie(is_alone, next.purpose, round_);
      auto found = std::ranges::find(surveys, network, &LinkSurvey::network);
      if (found == surveys.end() && surveys.size() <= limits::rdma_ports)
        found = surveys.insert(found, {network, {}, tester_.ports_on(network)});
      if (found != surveys.end()) found->tests.push_back(std::move(test));
    }
    tests_kept_ += next.edges.size();
    return !tests.empty();
  }

  Inquiry& inquiry_;
  RunFacts& facts_;
  Positions nodes_;
  bool is_rdma_;
  const Callback& look_;
  const std::function<void(const std::string&)>& on_testing_;
  LinkTester tester_;
  int round_ = 0;
  std::size_t tests_kept_ = 0;
};

}  // namespace

void test_links(Inquiry& inquiry, RunFacts& facts, Duration time, double overrun, const Callback& look,
                const std::function<void(const std::string&)>& on_testing) {
  const auto nodes = linkable_nodes(facts, all_findings(facts));
  if (nodes.size() < 2) return;
  const auto start = Clock::now();
  const bool has_rdma = facts.devices.rdma.has_value();
  LinkRun(inquiry, facts, nodes, false, look, on_testing).survey(has_rdma ? time / 2 : time, overrun);
  if (has_rdma)
    LinkRun(inquiry, facts, nodes, true, look, on_testing).survey(std::max(time - since(start), time / 2), overrun);
}

}  // namespace ddpdoctor
