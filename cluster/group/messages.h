// The control channel's messages. Changing them needs a new protocol number in doctor_version().
#pragma once

#include "cluster/group/affiliation.h"
#include "cluster/group/requests.h"

namespace ddpdoctor {

// Joining: after the listener's greeting the guest sends Hello, and gets Admit, Refuse, Busy or Redirect. Each side
// signs the other's nonce with the token. Only then does the guest say anything about its host, in Introduce.
struct Candidacy {
  std::optional<int> index;
  std::optional<int> count;
  Duration refused_for{};
  DDPDOCTOR_FIELDS(index, count, refused_for)
};

struct Hello {
  std::string version;
  std::string nonce;
  std::string signature;
  Affiliation affiliation;
  // The place that it would take. It has none to show if it was sent here, and did not come by its master address.
  std::optional<Candidacy> candidacy;
  DDPDOCTOR_FIELDS(version, nonce, signature, affiliation, candidacy)
};

struct Admit {
  std::string signature;
  Duration longest_pause{};  // between the coordinator's messages, heartbeats aside
  DDPDOCTOR_FIELDS(signature, longest_pause)
};

struct Refuse {
  Objection objection = Objection::token;
  DDPDOCTOR_FIELDS(objection)
};

// The listener is itself in the middle of joining someone: ask again.
struct Busy {};

// The listener has joined this coordinator.
struct Redirect {
  std::string signature;
  std::string id;
  std::vector<Endpoint> endpoints;
  DDPDOCTOR_FIELDS(signature, id, endpoints)
};

struct Introduce {
  Member member;
  DDPDOCTOR_FIELDS(member)
};

// From the coordinator.
struct Arrivals {
  std::vector<Member> members;
  DDPDOCTOR_FIELDS(members)
};

struct Ask {
  std::uint64_t number = 0;
  Request request;
  DDPDOCTOR_FIELDS(number, request)
};

struct DropWork {};

// Which of a doctor's listeners are still needed. for_meeting: those at which others look for it.
DDPDOCTOR_ENUM(Listeners, none, side_port, for_meeting)

struct CloseListeners {
  Listeners kept = Listeners::none;
  DDPDOCTOR_FIELDS(kept)
};

// Every member judges the facts itself, so no peer dictates a fix.
struct Share {
  RunFacts facts;
  bool is_final = false;
  DDPDOCTOR_FIELDS(facts, is_final)
};

// The work goes on, and may have more for the facts that were shared.
struct ProgressNews {
  std::optional<Row> row;
  std::optional<TrainProgress> training;  // of the last run
  DDPDOCTOR_FIELDS(row, training)
};

// From a member.
struct Reply {
  std::uint64_t number = 0;
  Answer answer;
  DDPDOCTOR_FIELDS(number, answer)
};

struct StopWaiting {};

struct Interrupted {
  Leaving how = Leaving::interrupted;
  DDPDOCTOR_FIELDS(how)
};

struct ReportWritten {};

struct Heartbeat {};

using Message = std::variant<Heartbeat, Hello, Admit, Refuse, Busy, Redirect, Introduce, Arrivals, Ask, DropWork,
                             CloseListeners, Share, ProgressNews, Reply, StopWaiting, Interrupted, ReportWritten>;

inline std::string guest_challenge(const std::string& nonce) { return "guest " + nonce; }
inline std::string host_challenge(const std::string& nonce) { return "host " + nonce; }

// What a doctor shows to others.
struct Credentials {
  std::string id;
  Port job_port = 0;  // 0 where the job has none
  std::string token;
  Affiliation affiliation;
  Candidacy candidacy;

  // One job's side port can be another job's own, so a greeting says what its port is for. The job's own port is not
  // named, since NAT can map another number to it.
  std::string purpose_of(Port port) const { return port == job_port ? "job" : "beside:" + std::to_string(job_port); }
};

}  // namespace ddpdoctor
