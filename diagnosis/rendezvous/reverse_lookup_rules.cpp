#include "diagnosis/rendezvous/rules.h"

namespace ddpdoctor {

Findings reverse_lookup_findings(const ClusterFacts& facts) {
  const auto& lookups = facts.exam.reverse_lookups;
  if (lookups.empty()) return {};
  Findings findings;
  add_for_each_member(findings, facts.roster, [&](Position i) -> std::optional<Finding> {
    const auto& lookup = lookups[i];
    if (lookup.addresses.empty() || !is_slow(lookup)) return std::nullopt;
    const auto& address = lookup.addresses.front();
    const auto as_asked = (address.ipv6 ? "" : "::ffff:") + address.text();
    return Finding{
        .code = Code::slow_reverse_lookup,
        .severity = Severity::warning,
        .summary =
            "DNS is slow to give the name of the master's address, which PyTorch waits for as each process starts",
        .evidence = {fmt::format("{}: the reverse lookup of {} took {}{}", facts.roster[i].node, address.text(),
                                 lookup.timed_out ? "over " : "", duration_text(lookup.took))},
        .fix = {.text = fmt::format("Ask the administrator to repair the name servers of /etc/resolv.conf, or to name "
                                    "{} in /etc/hosts, with the address written exactly like that. Until then, "
                                    "RES_OPTIONS='timeout:1 attempts:1' shortens each wait.",
                                    as_asked)}};
  });
  return findings;
}

}  // namespace ddpdoctor
