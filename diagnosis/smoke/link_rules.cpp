
#include "diagnosis/rdma/rules.h"
#include "diagnosis/smoke/links.h"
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
        outcome_(links_of(facts, survey)),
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
              each.standing == Standing::confirmed && !each.is_grave}]
          .push_back(&each);
    }
    Findings found;
    for (const auto& [key, suspects] : groups) {
      const auto [standing, fault, scope, are_mild] = key;
      auto& finding = found.emplace_back(about(suspects, standing, fault, scope));
      standing == Standing::confirmed ? word_fault(suspects, fault, scope, finding) : word_doubt(standing, finding);
    }
    if (!outcome_.scattered.empty()) found.push_back(scattered());
    for (const auto& uplink : outcome_.uplinks) found.push_back(slow_uplink(uplink));
    if (auto finding = under_stated_speed()) found.push_back(std::move(*finding));
    return found;
  }

 private:
  static bool is_of_a_node(const LinkSuspect& suspect) { return suspect.from.has_value() != suspect.to.has_value(); }

  bool is_by_other_rails(const LinkSuspect& suspect) const {
    return suspect.measuring == Measuring::baseline && !has_baseline(facts_, survey_);
  }

  std::string level_text(const LinkSuspect& suspect) const {
    const auto* whose = suspect.measuring == Measuring::least      ? "--min-link asks for"
                        : is_by_other_rails(suspect)               ? "other rails get"
                        : suspect.measuring == Measuring::baseline ? "the baseline has"
                        : outcome_.nodes.size() == 2               ? "the other direction gets"
                                                                   : "similar nodes get";
    return fmt::format("{} {}", whose, rate_text(suspect.level));
  }

  static std::string brief_of(const Finding& finding, LinkFault fault, Scope scope, const std::string& share) {
    const auto hosts = host_list(finding.nodes);
    const auto* ending = finding.nodes.size() == 1 ? "s" : "";
    if (fault == LinkFault::broken) return fmt::format("data to or from {} doesn't get through", hosts);
    if (fault == LinkFault::lossy) return fmt::format("{} lose{} packets", hosts, ending);
    constexpr std::array forms{
        "{0} send{1} at {2}",           "{0} receive{1} at {2}",        "{0} send{1} and receive{1} at {2}",
        "a path between {0} is at {2}", "a path between {0} is at {2}", "all links are at {2}"};
    return fmt::format(fmt::runtime(forms.at(static_cast<std::size_t>(scope))), hosts, ending, share);
  }

  Code code_of(LinkFault fault, Scope scope) const {
    if (fault == LinkFault::broken) return survey_.is_rdma() ? Code::rdma_path : Code::unreachable_address;
    if (fault == LinkFault::lossy) return Code::packet_loss;
    return scope <= Scope::both_ways || (scope == Scope::all && outcome_.nodes.size() > 2) ? Code::slow_node
                                                                                           : Code::slow_link;
  }

  std::string describe(const LinkTest& test, LinkFault fault) const {
    const auto& result = test.result;
    const auto seen = result.rate <= Rate{} ? result.error
                      : fault == LinkFault::lossy
                          ? fmt::format("{} of {} packets lost at a low sending rate; {} at full speed",
                                        result.losses.lost, result.losses.sent, rate_text(result.rate))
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
    for (const auto node : std::set(nodes.begin(), nodes.end())) {
      const auto* port = port_on(facts_, survey_, node);
      if (port != nullptr && finding.nodes.size() <= 4 && rail_text(facts_, node, *port) != survey_.network)
        finding.evidence.push_back(
            fmt::format("On {}, {} is on this rail", roster_[node].node, rail_text(facts_, node, *port)));
    }
    return finding;
  }

  Positions busiest(Positions nodes, Finding& finding) const {
    const auto traffic = [&](Position i) {
      return std::max(state_of(facts_, i).load.traffic, state_of(facts_, i).load.rdma_traffic);
    };
    const auto most = traffic(std::ranges::max(nodes, {}, traffic));
    std::erase_if(nodes, [&](Position i) { return traffic(i) < most * 0.2; });
    finding.evidence.insert(finding.evidence.begin(), "Other traffic was up to " + rate_text(most));
    return nodes;
  }

  void word_fault(const Suspects& suspects, LinkFault fault, Scope scope, Finding& finding) const {
    const auto hosts = host_list(finding.nodes);
    const auto& best = *std::ranges::max(suspects, {}, &LinkSuspect::rate);
    const auto share = fault == LinkFault::slow ? share_text(best.rate / best.level) : "";
    const bool may_be_virtual = best.is_ambiguous && is_of_a_node(best);
    finding.is_undetermined =
        scope == Scope::ambiguous_pair || may_be_virtual || (scope == Scope::all && outcome_.nodes.size() == 2);
    if (!best.is_grave || may_be_virtual) finding.severity = Severity::warning;
    finding.brief = brief_of(finding, fault, scope, share);
    if (best.measuring != Measuring::peers && !is_by_other_rails(best)) {
      finding.brief += best.measuring == Measuring::least ? " of --min-link" : " of the baseline";
    } else if (fault == LinkFault::slow) {
      finding.brief += " of the expected rate";
    }
    if (scope == Scope::all) {
      finding.summary = fmt::format("The links{} move {}, where {} ({} of that)", over_, rate_text(best.rate),
                                    level_text(best), share);
    } else {
      constexpr std::array subjects{"Outbound data of {}", "Inbound data of {}", "Data to and from {}",
                                    "Data between {}", "Data between {}"};
      const auto subject = fmt::format(fmt::runtime(subjects.at(static_cast<std::size_t>(scope))), hosts) + over_;
      finding.summary =
          subject + (fault == LinkFault::broken  ? " doesn't get through"
                     : fault == LinkFault::lossy ? " loses packets even without congestion"
                                                 : fmt::format(" moves at {}, where {} ({} of that)",
                                                               rate_text(best.rate), level_text(best), share));
    }
    if (outcome_.nodes.size() == 2 && is_of_a_node(best) && fault == LinkFault::slow)
      finding.evidence.insert(finding.evidence.begin(),
                              "The other node was fit in the baseline, and is assumed to be fit still");
    const auto* causes = fault == LinkFault::broken ? "a firewall rule or a wrong route"
                         : fault == LinkFault::lossy
                             ? "a bad cable, transceiver or switch port (ethtool -S)"
                             : "a link that negotiated a low speed, a rate limit or a narrow PCIe slot";
    if (finding.is_undetermined) {
      finding.summary += may_be_virtual ? ". Those are fast only with each other, and may be virtual machines on one "
                                          "host, so the nodes could not be judged"
                                        : ". The test can't tell which node is at fault, if either";
      finding.fix.text =
          fmt::format("Run it again with one more node that is known to be healthy, and look for {}.", causes);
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
    // Where a rail's memory lies can slow it on every node.
    if (scope == Scope::all && is_by_other_rails(best)) finding.severity = Severity::warning;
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
      finding.summary = fmt::format(
          "Links of {}{} did badly, but time ran out to retest them alone, so they could not be judged", hosts, over_);
      finding.fix.text = "Run it again with a larger --budget.";
      return;
    }
    finding.code = Code::node_busy;
    finding.severity = Severity::info;
    finding.summary = standing == Standing::busy
                          ? fmt::format("Other traffic on {} explains the poor results of its links{}", hosts, over_)
                          : fmt::format(
                                "The links of {}{} did badly, but could not be judged, because the measurements varied "
                                "too much or the tests waited for CPUs",
                                hosts, over_);
    finding.fix.text = "Run the test again when nothing else is running there.";
  }

  Finding scattered() const {
    Finding finding{
        .code = Code::slow_link,
        .severity = Severity::warning,
        .fix = {.text = "Run it on each rack by itself. If those pass, look at the links between the switches."},
        .is_undetermined = true};
    finding.summary = fmt::format("{} between nodes{} are slow or lose data, and no node or rack accounts for them",
                                  count_of(outcome_.scattered.size(), "path"), over_);
    finding.nodes = names_at(roster_, {outcome_.in_doubt.begin(), outcome_.in_doubt.end()});
    for (const auto [from, to] : outcome_.scattered) {
      if (finding.evidence.size() < most_evidence)
        finding.evidence.push_back(fmt::format("{} -> {}", roster_[from].node, roster_[to].node));
    }
    return finding;
  }

  // It names no node: each is sound within its group.
  Finding slow_uplink(const Uplink& uplink) const {
    Finding finding{
        .code = Code::slow_uplink,
        .severity = Severity::warning,
        .fix = {.text = uplink.groups.empty()
                            ? "Run it on each rack by itself. If those pass, look at the links between the switches."
                            : "Keep each job within one group, or look at the links between their switches: too "
                              "few, some down, or at a low speed."}};
    Strings groups;
    for (const auto& group : uplink.groups) groups.push_back(whole_host_list(names_at(roster_, group)));
    const auto between = groups.empty() ? "some nodes" : list_of(groups, 4);
    finding.summary = fmt::format("Between {}{}, one pair alone gets {}", between, over_, rate_text(uplink.alone));
    if (uplink.pairs > 0) {
      finding.summary +=
          fmt::format(", and {} at once get {} in all: an oversubscription of {:.1f}:1", count_of(uplink.pairs, "pair"),
                      rate_text(uplink.together), uplink.oversubscription());
    }
    finding.evidence = {fmt::format("{}, the best pairs get {}", groups.empty() ? "Elsewhere" : "Within a group",
                                    rate_text(uplink.within))};
    for (std::size_t g = 0; groups.size() > 4 && g < std::min(groups.size(), most_evidence); ++g)
      finding.evidence.push_back("Group: " + groups[g]);
    if (!uplink.thin) {
      finding.brief =
          fmt::format("the links between {} are oversubscribed {:.1f}:1", between, uplink.oversubscription());
      return finding;
    }
    finding.brief = fmt::format("the links between {} are at {} of the expected rate", between,
                                share_text(uplink.alone / uplink.thin->level));
    const bool is_confirmed = uplink.thin->standing == Standing::confirmed;
    if (is_confirmed && uplink.thin->is_grave) finding.severity = Severity::error;
    if (!is_confirmed) finding.summary += "; retests did not confirm this";
    for (const auto* test : uplink.thin->tests) {
      if (finding.evidence.size() < most_evidence) finding.evidence.push_back(describe(*test, LinkFault::slow));
    }
    return finding;
  }

  // Only an info, since virtual ports state what they like.
  std::optional<Finding> under_stated_speed() const {
    const auto interfaces = job_interfaces(facts_);
    std::optional<Rate> stated;
    for (const auto& [node, rates] : outcome_.nodes) {
      const auto* port = port_on(facts_, survey_, node);
      const auto* interface = survey_.is_rdma() ? nullptr : interfaces[node];
      keep_least(stated, port != nullptr        ? std::optional(port->rate)
                         : interface != nullptr ? interface->speed
                                                : std::nullopt);
    }
    const auto one_stream = Rate::from_megabits(20'000);  // about what one core drives over TCP
    if (!stated || outcome_.standard <= Rate{} ||
        outcome_.standard >= (survey_.is_rdma() ? *stated : std::min(*stated, one_stream)) * 0.5)
      return std::nullopt;
    return Finding{.code = Code::low_bandwidth,
                   .severity = Severity::info,
                   .summary = fmt::format("The best links{} move {}, where the ports state {}", over_,
                                          rate_text(outcome_.standard), rate_text(*stated)),
                   .fix = {.text = "Virtual ports can report any speed. If these are physical ports, look for a rate "
                                   "limit or a slower switch, and set --min-link."},
                   .symptom = ""};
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
  if (facts.launch().smoke->least_link && facts.smoke->links.empty())
    findings.push_back(not_tested("No link was tested for --min-link",
                                  "Run the test with at least two working nodes, and don't skip the links stage."));
  return findings;
}

Findings counter_findings(const RunFacts& facts) {
  Finding finding{.code = Code::link_errors,
                  .severity = Severity::warning,
                  .summary = "Error counters rose during the test, of a kind that load alone doesn't cause",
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
  finding.brief = "error counters rose on " + host_list(finding.nodes);
  return finding.nodes.empty() ? Findings{} : Findings{finding};
}

}  // namespace ddpdoctor
