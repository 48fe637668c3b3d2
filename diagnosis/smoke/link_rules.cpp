
#include "diagnosis/smoke/link_outcome.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

// What one finding is about. A node's two sides are told apart by whether it has both.
enum class Scope : std::uint8_t { outbound, inbound, both_ways, pair, ambiguous_pair, all };
using Suspects = std::vector<const LinkSuspect*>;

class LinkRules {
 public:
  LinkRules(const RunFacts& facts, const LinkSurvey& survey)
      : facts_(facts),
        roster_(facts.roster),
        survey_(survey),
        outcome_(link_outcome(facts, survey)),
        over_(survey.is_rdma() ? " over RDMA port " + survey.network : "") {}

  Findings findings() const {
    std::map<std::tuple<Standing, LinkFault, Position>, int> sides;
    for (const auto& each : outcome_.suspects) {
      if (is_of_a_node(each)) ++sides[{each.standing, each.fault, each.from ? *each.from : *each.to}];
    }
    std::map<std::tuple<Standing, LinkFault, Scope, bool>, Suspects> groups;
    for (const auto& each : outcome_.suspects) {
      auto scope = !each.from && !each.to ? Scope::all : each.is_ambiguous ? Scope::ambiguous_pair : Scope::pair;
      if (is_of_a_node(each)) {
        const bool has_both = sides[{each.standing, each.fault, each.from ? *each.from : *each.to}] == 2;
        scope = has_both ? Scope::both_ways : each.from ? Scope::outbound : Scope::inbound;
      }
      // What is not confirmed is one finding, whichever way it shows.
      if (each.standing != Standing::confirmed && is_of_a_node(each)) scope = Scope::both_ways;
      groups[{each.standing, each.standing == Standing::busy ? LinkFault::slow : each.fault, scope,
              each.standing == Standing::confirmed && is_mild(each)}]
          .push_back(&each);
    }
    Findings found;
    for (const auto& [key, suspects] : groups) {
      const auto [standing, fault, scope, are_mild] = key;
      auto& finding = found.emplace_back(about(suspects, standing, fault, scope));
      standing == Standing::confirmed ? word_fault(suspects, fault, scope, finding) : word_doubt(standing, finding);
    }
    if (!outcome_.scattered.empty()) found.push_back(scattered());
    return found;
  }

 private:
  static bool is_of_a_node(const LinkSuspect& suspect) { return suspect.from.has_value() != suspect.to.has_value(); }

  static bool is_mild(const LinkSuspect& suspect) { return suspect.under_share == baseline_share; }

  Code code_of(LinkFault fault, Scope scope) const {
    if (fault == LinkFault::broken) return survey_.is_rdma() ? Code::rdma_path : Code::unreachable_address;
    if (fault == LinkFault::lossy) return Code::packet_loss;
    return scope <= Scope::both_ways || (scope == Scope::all && outcome_.nodes > 2) ? Code::slow_node : Code::slow_link;
  }

  std::string describe(const LinkTest& test, LinkFault fault) const {
    const auto& result = test.result;
    const auto seen = result.rate <= Rate{} ? result.error
                      : fault == LinkFault::lossy
                          ? fmt::format("{} of {} packets lost at a gentle pace; {} at full speed", result.losses.lost,
                                        result.losses.sent, rate_text(result.rate))
                          : rate_text(result.rate);
    return fmt::format("{} -> {}{}: {}", roster_[test.from].node, roster_[test.to].node,
                       test.was_alone ? ", alone" : "", seen);
  }

  Finding about(const Suspects& suspects, Standing standing, LinkFault fault, Scope scope) const {
    Finding finding{.code = code_of(fault, scope), .symptom = ""};
    Positions nodes;
    for (const auto* suspect : suspects) {
      for (const auto& end : {suspect->from, suspect->to}) {
        if (end) nodes.push_back(*end);
      }
      for (const auto* test : suspect->tests) {
        if (finding.evidence.size() < most_evidence) finding.evidence.push_back(describe(*test, fault));
      }
    }
    if (scope == Scope::all) {
      for (const auto& test : survey_.tests) nodes.push_back(test.from);
    }
    // Of a busy pair, the end with the traffic.
    if (standing == Standing::busy) nodes = busiest(nodes, finding);
    finding.nodes = names_at(roster_, nodes);
    return finding;
  }

  Positions busiest(Positions nodes, Finding& finding) const {
    const auto traffic = [&](Position i) {
      return std::max(load_on(facts_, i).traffic, load_on(facts_, i).rdma_traffic);
    };
    const auto most = traffic(std::ranges::max(nodes, {}, traffic));
    std::erase_if(nodes, [&](Position i) { return traffic(i) < most * 0.2; });
    finding.evidence.insert(finding.evidence.begin(), "Other traffic was up to " + rate_text(most));
    return nodes;
  }

  void word_fault(const Suspects& suspects, LinkFault fault, Scope scope, Finding& finding) const {
    const auto hosts = host_list(finding.nodes);
    const auto rate = (*std::ranges::max_element(suspects, {}, &LinkSuspect::rate))->rate;
    finding.is_undetermined = scope == Scope::ambiguous_pair || (scope == Scope::all && outcome_.nodes == 2);
    if (scope == Scope::all) {
      finding.severity = rate < *outcome_.baseline * unfit_share ? Severity::error : Severity::warning;
      finding.summary = fmt::format("No link{} is faster than {}, where the baseline has {}", over_, rate_text(rate),
                                    rate_text(*outcome_.baseline));
    } else {
      constexpr std::array subjects{"Outbound data of {}", "Inbound data of {}", "Data to and from {}",
                                    "Data between {}", "Data between {}"};
      const auto subject = fmt::format(fmt::runtime(subjects.at(static_cast<std::size_t>(scope))), hosts) + over_;
      const bool by_baseline = suspects.front()->under_share.has_value();
      if (is_mild(*suspects.front())) finding.severity = Severity::warning;
      const auto* peers = by_baseline || outcome_.standard != outcome_.usual ? "the baseline has"
                          : outcome_.nodes == 2                              ? "the other direction gets"
                                                                             : "its peers get";
      finding.summary = subject + (fault == LinkFault::broken ? " doesn't get through"
                                   : fault == LinkFault::lossy
                                       ? " loses packets, with no queue full"
                                       : fmt::format(" moves at {}, where {} {}", rate_text(rate), peers,
                                                     rate_text(by_baseline ? *outcome_.baseline : outcome_.standard)));
    }
    const auto* causes = fault == LinkFault::broken ? "a firewall rule or a wrong route"
                         : fault == LinkFault::lossy
                             ? "a bad cable, transceiver or switch port (ethtool -S)"
                             : "a link that negotiated a low speed, a rate limit or a narrow PCIe slot";
    if (finding.is_undetermined) {
      finding.summary += ". Which node is at fault, if either, is undetermined";
      finding.fix.text =
          fmt::format("Run it again with one more node that is known to be sound, and look for {}.", causes);
    } else if (scope == Scope::pair) {
      finding.summary += ". Each does well with other nodes";
      finding.fix.text =
          fmt::format("Keep one of each pair out of a job, and look on the path between them for {}.", causes);
    } else if (scope == Scope::all) {
      finding.fix.text = "Look for what they share: a switch, a driver, or a setting that picks another interface.";
    } else {
      finding.fix.text =
          finding.is_error()
              ? fmt::format("Keep jobs off {}, and look there for {}.", hosts, causes)
              : fmt::format("A job runs at the pace of its slowest node. Look on {} for {}.", hosts, causes);
    }
    // The job may never take this port, and if it does, the collective shows that.
    if (fault == LinkFault::broken && survey_.is_rdma()) {
      finding.severity = Severity::warning;
      finding.is_undetermined = true;
    }
  }

  void word_doubt(Standing standing, Finding& finding) const {
    const auto hosts = host_list(finding.nodes);
    finding.is_undetermined = standing != Standing::busy;
    if (standing == Standing::open) {
      finding.severity = Severity::warning;
      finding.summary =
          fmt::format("Links of {}{} did badly, but time ran out to retest them alone: undetermined", hosts, over_);
      finding.fix.text = "Run it again with a larger --budget.";
      return;
    }
    finding.code = Code::node_busy;
    finding.severity = Severity::info;
    finding.summary =
        standing == Standing::busy
            ? fmt::format("Other traffic on {} accounts for how its links{} did", hosts, over_)
            : fmt::format("The CPUs were too busy to measure the links of {}{}: undetermined", hosts, over_);
    finding.fix.text = "Run it again when nothing else runs there.";
  }

  Finding scattered() const {
    Finding finding{
        .code = Code::slow_link,
        .severity = Severity::warning,
        .fix = {.text = "Run it on each rack by itself. If those pass, look at the links between the switches."},
        .is_undetermined = true};
    finding.summary = fmt::format(
        "{} between nodes{} are slow or lose data, and no node accounts for them, as where racks share a thin uplink: "
        "undetermined",
        count_of(outcome_.scattered.size(), "path"), over_);
    finding.nodes = names_at(roster_, {outcome_.in_doubt.begin(), outcome_.in_doubt.end()});
    for (const auto [from, to] : outcome_.scattered) {
      if (finding.evidence.size() < most_evidence)
        finding.evidence.push_back(fmt::format("{} -> {}", roster_[from].node, roster_[to].node));
    }
    return finding;
  }

  const RunFacts& facts_;
  const Roster& roster_;
  const LinkSurvey& survey_;
  LinkOutcome outcome_;
  std::string over_;
};

}  // namespace

Findings link_findings(const RunFacts& facts) {
  Findings findings;
  for (const auto& survey : facts.smoke->links) {
    for (auto& next : LinkRules(facts, survey).findings()) {
      // One card can carry both TCP and RDMA, and one host holds all its cards back.
      auto* same = first_where(findings, [&](const Finding& known) {
        return std::tie(known.code, known.severity, known.nodes) == std::tie(next.code, next.severity, next.nodes);
      });
      same != nullptr ? same->evidence.push_back(next.summary) : findings.push_back(std::move(next));
    }
  }
  return findings;
}

Findings counter_findings(const RunFacts& facts) {
  Finding finding{.code = Code::link_errors,
                  .severity = Severity::warning,
                  .summary = "Error counters that no load explains rose during the test",
                  .fix = {.text = "Reseat or replace the cable and transceiver there, and look at the switch port."}};
  for (const auto& state : facts.smoke->nodes) {
    const auto& node = facts.roster[state.member].node;
    for (const auto& rise : state.rises) {
      if (!rise.is_damage) continue;
      if (finding.nodes.empty() || finding.nodes.back() != node) finding.nodes.push_back(node);
      if (finding.evidence.size() < most_evidence)
        finding.evidence.push_back(fmt::format("{}: {} rose by {}", node, rise.name, rise.count));
    }
  }
  return finding.nodes.empty() ? Findings{} : Findings{finding};
}

}  // namespace ddpdoctor
