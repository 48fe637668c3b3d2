#pragma once

// Nodes that were meant to be in the group and are not, and rosters that do without them.

#include "facts/launch/roster.h"

namespace ddpdoctor {

// vanished: its connection closed. froze: it stopped answering. garbled: it sent a damaged or impossible message.
// With the rest, it said itself why it stopped. lost_ssh: ssh's connection to it broke.
DDPDOCTOR_ENUM(Leaving, vanished, froze, garbled, interrupted, lost_ssh STORED_AS(lost_starter), out_of_files,
               out_of_processes)

struct Departure {
  std::string member;  // its id
  Leaving how = Leaving::vanished;
  DDPDOCTOR_FIELDS(member, how)

  bool is_unannounced() const { return how < Leaving::interrupted; }
  bool is_for_shortage() const { return how == Leaving::out_of_files || how == Leaving::out_of_processes; }
};

// A member that left a smoke test, which started again without it.
struct Dropout {
  Departure departure;
  std::string node;
  std::string listed_as;
  std::optional<int> index;
  DDPDOCTOR_FIELDS(departure, node, listed_as, index)

  static Dropout of(const Member& member, Leaving how) {
    return {{member.id, how}, member.node, member.listed_name(), member.launch.index.value};
  }
};

// unreached: ssh did not get in. no_doctor: it has none, or another version. refused: its doctor could not use the
// command line. kept_out: its doctor ran, but did not join. lost: it ran, and ended or fell silent with no result.
DDPDOCTOR_ENUM(AbsenceReason, unreached, host_key, denied, no_doctor, refused, kept_out, lost)

// A host of --hosts that is not in the roster.
struct Absentee {
  std::string host;
  AbsenceReason why = AbsenceReason::unreached;
  std::string detail;
  DDPDOCTOR_FIELDS(host, why, detail)
};

// The members that remain, counted and numbered as if the others had never been started.
Roster closed_up(Roster remaining, const std::vector<Dropout>& dropouts);
// Some members as a whole group of their own, which has met and so needs no rendezvous.
Roster subgroup(const Roster& roster, const Positions& members);

}  // namespace ddpdoctor
