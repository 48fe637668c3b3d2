
#include <fmt/format.h>

#include "commands/smoke/stages.h"
#include "diagnosis/smoke/link_outcome.h"
#include "diagnosis/smoke/rules.h"
#include "predict/paths.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

// With fewer partners, a node can't be told from its link.
constexpr std::size_t least_rounds = 3;
constexpr std::size_t most_tests = 1 << 14;  // of one network, so that the facts stay small

class LinkRun {
 public:
  LinkRun(Inquiry& inquiry, RunFacts& facts, Positions nodes, const Callback& look,
          const std::function<void(const std::string&)>& on_testing)
      : inquiry_(inquiry), facts_(facts), nodes_(std::move(nodes)), look_(look), on_testing_(on_testing) {}

  void over_tcp(Duration time) {
    std::vector<Pending<Listening>> asked;
    for (const auto i : nodes_) asked.push_back(inquiry_.ask(i, LinkListenRequest{address_of(i)}));
    const auto listening = inquiry_.collect(asked);
    for (std::size_t n = 0; n < nodes_.size(); ++n)
      ports_[nodes_[n]] = listening[n].ports.empty() ? Port{} : listening[n].ports.front();
    const auto rounds = static_cast<Duration::rep>(round_count(nodes_.size()));
    length_ = std::clamp<Duration>(time / 5 / rounds, 180ms, 300ms);
    survey(false, time);
  }

  void over_rdma(Duration time) { survey(true, time); }

 private:
  IpAddress address_of(Position member) const { return sweep_addresses(facts_)->plan[member].front().address; }

  void survey(bool is_rdma, Duration time) {
    is_rdma_ = is_rdma;
    const auto start = Clock::now();
    const auto rounds = round_count(nodes_.size());
    const auto most_rounds = std::min(rounds, std::max(least_rounds, most_tests / nodes_.size()));
    // The last third is kept for suspects.
    for (std::size_t round = 0; round < most_rounds && (round < least_rounds || since(start) < time * 2 / 3); ++round) {
      on_testing_(fmt::format("Testing links{}: round {} of {}", is_rdma ? " over RDMA" : "", round + 1, rounds));
      std::vector<Edge> there;
      std::vector<Edge> back;
      for (const auto& [a, b] : round_of_pairs(nodes_.size(), round)) {
        there.push_back({nodes_[a], nodes_[b]});
        back.push_back({nodes_[b], nodes_[a]});
      }
      measure(there, false);
      measure(back, false);
    }
    // Naming a node matters more than the later stages, so it may take from their time.
    retest(start + (time * 3 / 2));
    inquiry_.confirm();
  }

  void retest(Instant deadline) {
    auto edge = next_retest();
    if (!edge) return;
    look_();
    for (; edge && Clock::now() < deadline && !inquiry_.is_disturbed(); edge = next_retest()) {
      on_testing_(fmt::format("Testing {} -> {} alone", facts_.roster[edge->from].node, facts_.roster[edge->to].node));
      const auto before = tests_kept_;
      measure({*edge}, true);
      if (tests_kept_ == before) break;
    }
    look_();
  }

  std::optional<Edge> next_retest() const {
    for (const auto& survey : facts_.smoke->links) {
      if (survey.is_rdma() != is_rdma_) continue;
      if (const auto edge = link_outcome(facts_, survey).retest) return edge;
    }
    return std::nullopt;
  }

  void measure(const std::vector<Edge>& edges, bool is_alone) {
    if (inquiry_.is_disturbed()) return;
    is_rdma_ ? measure_rdma(edges, is_alone) : measure_tcp(edges, is_alone);
  }

  void measure_tcp(std::vector<Edge> edges, bool is_alone) {
    // A doctor that could not start its listener says nothing about the network. Its node stays untested.
    std::erase_if(edges, [&](const Edge& edge) { return ports_[edge.from] == 0 || ports_[edge.to] == 0; });
    std::vector<Pending<LinkResult>> asked;
    asked.reserve(edges.size());
    for (const auto [from, to] : edges) {
      asked.push_back(inquiry_.ask(
          from,
          LinkRequest{facts_.roster[to].id, {address_of(to), ports_[to]}, length_, inquiry_.timing().patience()}));
    }
    const auto results = inquiry_.collect(asked);
    for (std::size_t i = 0; i < edges.size(); ++i)
      keep(std::string(tcp_network), {edges[i].from, edges[i].to, is_alone, results[i]});
  }

  void measure_rdma(const std::vector<Edge>& edges, bool is_alone) {
    Pairs pairs;
    for (const auto [from, to] : edges) pairs.emplace_back(from, to);
    for (const auto& test : test_rdma_pairs(inquiry_, facts_.devices.rdma->rails, pairs)) {
      const auto& result = test.result;
      // What keeps a port from opening, such as a low memlock limit, is the check's to name.
      if (is_one_of(result.outcome, {RdmaOutcome::not_tried, RdmaOutcome::cannot_open})) continue;
      keep(facts_.roster[test.from].host.rdma.ports[test.from_rail.port].name(),
           {test.from, test.to, is_alone,
            test.has_passed() ? LinkResult{result.bandwidth, result.latency} : LinkResult{.error = result.error}});
    }
  }

  void keep(const std::string& network, LinkTest test) {
    if (inquiry_.is_disturbed()) return;
    ++tests_kept_;
    auto& surveys = facts_.smoke->links;
    auto* survey = first_where(surveys, [&](const LinkSurvey& each) { return each.network == network; });
    if (survey == nullptr && surveys.size() <= limits::rdma_ports) survey = &surveys.emplace_back(LinkSurvey{network});
    if (survey != nullptr) survey->tests.push_back(std::move(test));
  }

  Inquiry& inquiry_;
  RunFacts& facts_;
  Positions nodes_;
  const Callback& look_;
  const std::function<void(const std::string&)>& on_testing_;
  std::map<Position, Port> ports_;
  Duration length_{};
  std::size_t tests_kept_ = 0;
  bool is_rdma_ = false;
};

}  // namespace

void test_links(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& look,
                const std::function<void(const std::string&)>& on_testing) {
  auto nodes = linkable_nodes(facts, all_findings(facts));
  if (nodes.size() < 2) return;
  const auto start = Clock::now();
  const bool has_rdma = facts.devices.rdma.has_value();
  LinkRun run(inquiry, facts, std::move(nodes), look, on_testing);
  run.over_tcp(has_rdma ? time / 2 : time);
  if (has_rdma) run.over_rdma(std::max(time - since(start), time / 2));
}

}  // namespace ddpdoctor
