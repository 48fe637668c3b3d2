#include "commands/smoke/link_tester.h"

#include "predict/node_rails.h"
#include "predict/paths.h"
#include "trials/examine.h"

namespace ddpdoctor {

LinkTester::LinkTester(Inquiry& inquiry, const RunFacts& facts, const Positions& nodes)
    : inquiry_(inquiry), facts_(facts), addresses_(sweep_addresses(facts)) {
  std::vector<Pending<Listening>> asked;
  for (const auto i : nodes) asked.push_back(inquiry_.ask(i, LinkListenRequest{address_of(i)}));
  const auto listening = inquiry_.collect(asked);
  for (std::size_t n = 0; n < nodes.size(); ++n)
    ports_[nodes[n]] = listening[n].ports.empty() ? Port{} : listening[n].ports.front();
  if (facts.devices.rdma) name_the_rails();
}

void LinkTester::name_the_rails() {
  std::vector<NodeRails> nodes;
  for (const auto& members : members_by_node(facts_.roster))
    nodes.push_back(rails_of(facts_.roster, {members.front()}, facts_.devices.rdma->rails));
  const auto& fullest = *std::ranges::max_element(nodes, {}, &NodeRails::size);
  for (const auto& own : nodes) {
    const auto partners = counterparts(own, fullest);
    for (std::size_t k = 0; k < own.size(); ++k)
      rail_of_[{own[k].member, own[k].rail.port}] = (partners[k] != nullptr ? *partners[k] : own[k]).port().name();
  }
}

Strings LinkTester::ports_on(const std::string& network) const {
  Strings ports;
  for (const auto& [place, rail] : rail_of_) {
    const auto name = facts_.roster[place.first].host.rdma.ports[place.second].name();
    if (rail != network || name == network) continue;
    ports.resize(facts_.roster.size());
    ports[place.first] = name;
  }
  return ports;
}

IpAddress LinkTester::address_of(Position member) const { return addresses_->plan[member].front().address; }

NetworkTests LinkTester::over_tcp(std::vector<Edge> edges, Duration length, bool counts_losses) {
  // A doctor that could not start its listener says nothing about the network. Its node stays untested.
  std::erase_if(edges, [&](const Edge& edge) { return ports_[edge.from] == 0 || ports_[edge.to] == 0; });
  std::vector<Pending<LinkResult>> asked;
  asked.reserve(edges.size());
  for (const auto [from, to] : edges) {
    asked.push_back(inquiry_.ask(
        from,
        LinkRequest{
            facts_.roster[to].id, {address_of(to), ports_[to]}, length, inquiry_.timing().patience(), counts_losses}));
  }
  const auto results = inquiry_.collect(asked);
  NetworkTests tests;
  for (std::size_t i = 0; i < edges.size() && !inquiry_.is_disturbed(); ++i)
    tests.emplace_back(tcp_network, LinkTest{.from = edges[i].from, .to = edges[i].to, .result = results[i]});
  return tests;
}

NetworkTests LinkTester::over_rdma(const std::vector<Edge>& edges) {
  Pairs pairs;
  for (const auto [from, to] : edges) pairs.emplace_back(from, to);
  NetworkTests tests;
  for (const auto& test : test_rdma_pairs(inquiry_, facts_.devices.rdma->rails, pairs)) {
    const auto& result = test.result;
    // What keeps a port from opening, such as a low memlock limit, is the check's to name.
    if (is_one_of(result.outcome, {RdmaOutcome::not_tried, RdmaOutcome::cannot_open}) || inquiry_.is_disturbed())
      continue;
    tests.emplace_back(rail_of_.at({test.from, test.from_rail.port}),
                       LinkTest{.from = test.from,
                                .to = test.to,
                                .result = test.has_passed() ? LinkResult{result.bandwidth, result.latency}
                                                            : LinkResult{.error = result.error}});
  }
  return tests;
}

std::vector<Edge> edges_in_round(const Positions& nodes, std::size_t round) {
  std::vector<Edge> edges;
  for (const auto& [a, b] : survey_round(nodes.size(), round)) edges.push_back({nodes[a], nodes[b]});
  return edges;
}

std::vector<Edge> reversed(std::vector<Edge> edges) {
  for (auto& [from, to] : edges) std::swap(from, to);
  return edges;
}

}  // namespace ddpdoctor
