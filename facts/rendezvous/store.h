// Facts about the job's rendezvous store, over TCP or in a file.
#pragma once

#include "facts/launch/roster.h"
#include "facts/network/contact.h"

namespace ddpdoctor {

struct PortHolder {
  std::optional<int> pid;  // absent where /proc hides it
  std::string command;     // the program and its script, never their arguments
  std::string owner;
  std::optional<Duration> age;
  bool listening = false;
  bool orphaned = false;
  bool is_torchrun = false;
  int clients = 0;  // connections from other processes
  DDPDOCTOR_FIELDS(pid, command, owner, age, listening, orphaned, is_torchrun, clients)
};

struct PortState {
  Port port = 0;
  bool listening = false;  // the doctor got the port
  bool taken = false;
  std::string error;
  std::optional<PortHolder> holder;
  DDPDOCTOR_FIELDS(port, listening, taken, error, holder)
};

// One member listens as the store would, and every member connects as a rank would.
struct StoreTrial {
  Position server = 0;
  std::string host;  // empty: each member used its own master setting
  PortState port;
  std::vector<Reach> reaches;  // one a member
  Strings local_addrs;         // for a trial of torchrun's --local-addr: one a member, empty where unchanged
  DDPDOCTOR_FIELDS(server, host, port, reaches, local_addrs)
};

// Whether this member's connection ended at the store.
bool arrived(const Roster& roster, const StoreTrial& trial, Position member);
bool passed(const Roster& roster, const StoreTrial& trial);
// Whether another torchrun holds a c10d endpoint, which then serves this job too.
bool borrows_a_store(const Roster& roster, const StoreTrial& trial);

// The member whose node must serve the store, if it is here.
std::optional<Position> store_server(const Roster& roster);

// c10d numbers nodes in the order of these names, and publishes the first as MASTER_ADDR.
std::string published_name(const Member& member, const Profile& profile);

// What one member sees at the path of a file:// store.
struct FileView {
  bool answered = false;     // false where the file system hung
  std::string folder_error;  // why nothing can be created beside the file
  std::string lock_error;
  std::string file_system;  // named only where it is known to be local to one host
  std::uint64_t file_size = 0;
  Duration file_age{};
  std::string file_error;  // why an existing file is unusable
  Strings unseen;          // ids of members whose peer files are not here
  Strings unlocked;        // ids of members whose locks don't hold here
  DDPDOCTOR_FIELDS(answered, folder_error, lock_error, file_system, file_size, file_age, file_error, unseen, unlocked)
};

// Why one doctor would not have another. With the first three, asking again can't help. lone: it runs by itself.
// complete: its group has everyone. job: a launcher started it, in another job or step.
DDPDOCTOR_ENUM(Objection, token, version, full, lone, complete, user, job, rdzv_id, master)

// What a member that has joined nobody saw on its way to the others.
struct JoinAttempt {
  std::optional<Reach> job_port;
  std::vector<ConnectAttempt> side_port;
  std::string refusal;  // why a doctor that answered would not have us
  Objection objection = Objection::token;
  // Doctors that left a peer file beside the store file, by hostname, and the best attempt to connect to each.
  std::map<std::string, ConnectAttempt> unreached_peers;
  DDPDOCTOR_FIELDS(job_port, side_port, refusal, unreached_peers STORED_AS(unreached_cards), objection)
};

}  // namespace ddpdoctor
