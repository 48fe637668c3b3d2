
#include "diagnosis/bench/rules.h"
#include "diagnosis/launch/rules.h"
#include "diagnosis/launch/shortage_text.h"

namespace ddpdoctor {

Findings departure_findings(const RunFacts& facts) {
  struct Kind {
    Leaving how;
    Code code;
    std::string_view what;
    std::string_view advice;
  };
  constexpr std::array kinds{
      Kind{Leaving::interrupted, Code::peer_died, "was interrupted", "Run the check again."},
      Kind{Leaving::vanished, Code::peer_died, "went away",
           "Look in that node's dmesg and the scheduler's log to see whether it was killed, and run the check again."},
      Kind{Leaving::garbled, Code::peer_died, "sent a damaged message",
           "Run the check again. If it recurs, suspect that node's network card or memory."},
      Kind{Leaving::froze, Code::rank_stalled, "stopped answering",
           "Check whether that node is suspended, swapping or cut off from the network, and run the check again."},
      Kind{Leaving::lost_ssh, Code::host_unreachable, "lost its ssh connection",
           "Check that this machine can still reach that host over ssh, and run the command again. The ddpdoctor "
           "process left there exits by itself within --timeout."},
      Kind{Leaving::out_of_files, Code::not_tested, shortage_text(Shortage::files), shortage_advice(Shortage::files)},
      Kind{Leaving::out_of_processes, Code::not_tested, shortage_text(Shortage::processes),
           shortage_advice(Shortage::processes)},
  };
  Findings findings;
  for (const auto& kind : kinds) {
    const auto severity = kind.code == Code::not_tested ? Severity::warning : Severity::error;
    const bool spares_the_node = !Departure{.how = kind.how}.is_unannounced();
    Strings dropped;
    for (const auto& dropout : facts.dropouts) {
      if (dropout.departure.how == kind.how) add_unique(dropped, dropout.node);
    }
    if (!dropped.empty()) {
      findings.push_back({.code = kind.code,
                          .severity = severity,
                          .nodes = dropped,
                          .summary = fmt::format("The doctor on {} {}, and the test started again without it",
                                                 host_list(dropped), kind.what),
                          .fix = {.text = std::string(kind.advice)},
                          .is_undetermined = spares_the_node || !is_majority(facts)});
    }
    // A doctor that is interrupted by itself is merely incomplete.
    if (facts.roster.size() == 1 && kind.how <= Leaving::interrupted) continue;
    Positions gone;
    for (const auto& departure : facts.departures) {
      const auto position = position_of(facts.roster, departure.member);
      if (position && departure.how == kind.how) gone.push_back(*position);
    }
    if (gone.empty()) continue;
    const auto nodes = names_at(facts.roster, gone);
    findings.push_back({.code = kind.code,
                        .severity = severity,
                        .nodes = nodes,
                        .summary = fmt::format("The doctor on {} {} before the end, so this report is partial",
                                               host_list(nodes), kind.what),
                        .fix = {.text = std::string(kind.advice)}});
    findings.back().is_undetermined = spares_the_node || contains(gone, facts.coordinator);
    if (const auto stop = facts.bench ? sweep_stop_text(facts) : ""; !stop.empty())
      findings.back().evidence = {"The sweep stopped at " + stop};
    if (!facts.training.empty())
      findings.back().evidence = {
          fmt::format("The training stopped after step {}", facts.training.back().progress.steps)};
  }
  return findings;
}

}  // namespace ddpdoctor
