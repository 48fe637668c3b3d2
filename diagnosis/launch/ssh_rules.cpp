
#include "diagnosis/launch/rules.h"

namespace ddpdoctor {

Findings absentee_findings(const ClusterFacts& facts) {
  struct Kind {
    AbsenceReason why;
    std::string_view summary;
    std::string_view advice;
  };
  constexpr std::array kinds{
      Kind{AbsenceReason::unreached, "ssh did not reach {}",
           "Check whether it is up, and try ssh there by hand. If the nodes have no ssh, start ddpdoctor on each of "
           "them, with --master HOST in place of --hosts."},
      Kind{AbsenceReason::host_key, "ssh does not trust the host key of {}",
           "Run ssh there once by hand, and compare the key's fingerprint before you accept it."},
      Kind{AbsenceReason::denied, "ssh could not log in to {} without a prompt",
           "Add your key to ssh-agent, or copy it there with ssh-copy-id."},
      Kind{AbsenceReason::no_doctor, "This ddpdoctor could not be started on {}",
           "Install the same version there, or give --copy. That needs a TMPDIR in which programs may run."},
      Kind{AbsenceReason::refused, "The doctor on {} could not use its command line", "Read the quoted error."},
      Kind{AbsenceReason::lost, "The doctor on {} was started, but no result came from it",
           "Check that this machine can still reach that host over ssh, and run the command again. The ddpdoctor "
           "process left there exits by itself within --timeout."},
  };
  Findings findings;
  for (const auto& kind : kinds) {
    Finding finding{.code = Code::host_unreachable, .fix = {.text = std::string(kind.advice)}};
    for (const auto& [host, why, detail] : facts.absentees) {
      if (why != kind.why) continue;
      finding.nodes.push_back(host);
      finding.evidence.push_back(fmt::format("{}: {}", host, detail));
    }
    if (finding.nodes.empty()) continue;
    finding.summary = fmt::format(fmt::runtime(kind.summary), host_list(finding.nodes));
    // Only a host that doesn't answer where others do has shown anything about itself.
    finding.is_undetermined = kind.why != AbsenceReason::unreached || facts.roster.empty();
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace ddpdoctor
