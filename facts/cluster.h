// What every command learns of the group and its hosts. Most rules need nothing else.
#pragma once

#include "facts/devices.h"
#include "facts/job/job_view.h"
#include "facts/job/rehearsal.h"
#include "facts/launch/absence.h"
#include "facts/launch/job.h"
#include "facts/limits.h"
#include "facts/network/paths.h"
#include "facts/rendezvous/store.h"

namespace ddpdoctor {

// What the probes found. All of it is about one roster, and an absent part was not tested.
struct Examination {
  std::vector<Profile> profiles;
  std::optional<StoreTrial> store;
  std::optional<StoreTrial> store_remedy;
  std::optional<StoreTrial> published;  // c10d's second store, at the name that its first node publishes
  std::optional<StoreTrial> published_remedy;
  std::vector<FileView> file_views;
  std::optional<AddressTrial> addresses;
  std::optional<AddressTrial> address_remedy;  // the best that was found, which may have faults of its own
  std::optional<Survey> after_idle;
  std::vector<TorchView> torch;  // by member, on CPU tensors; empty where nobody has --python
  std::vector<NcclView> nccl;    // by member
  std::optional<Survey> nccl_addresses;
  std::optional<NcclRemedy> nccl_remedy;
  std::vector<Lookup> reverse_lookups;  // by member, of the master's address
  DDPDOCTOR_FIELDS(profiles, store, store_remedy, published, published_remedy, file_views, addresses, address_remedy,
                   after_idle, torch, nccl, nccl_addresses, nccl_remedy, reverse_lookups)

  // The trial in which the ranks completed Gloo's collectives, as they are or with the remedy, or null.
  const AddressTrial* working_addresses() const {
    if (addresses && addresses->gloo_passed()) return &*addresses;
    return address_remedy && address_remedy->gloo_passed() ? &*address_remedy : nullptr;
  }
  bool gloo_passed() const { return working_addresses() != nullptr; }
};

struct ClusterFacts {
  Roster roster;
  Position coordinator = 0;
  Examination exam;
  DeviceExam devices;
  JobViews job;  // empty without a command or --python
  std::optional<Rehearsal> rehearsal;
  std::optional<JoinAttempt> join_attempt;
  std::vector<Departure> departures;
  Strings turned_away;  // "ADDRESS: reason" for doctors that could not join
  Strings other_users;  // those that it names
  Duration waited{};    // for absent peers
  Duration patience{};  // for a silent connection
  Duration idle{};
  std::vector<Dropout> dropouts;
  std::vector<Absentee> absentees;

  // The coordinator's, which says what the group does.
  const Launch& launch() const { return roster[coordinator].launch; }
};

// The addresses that a back end would run on, or null where they were not examined.
const Survey* addresses_for(const ClusterFacts& facts, Backend backend);
// Those of the back end that the job would use.
const Survey* sweep_addresses(const ClusterFacts& facts);

}  // namespace ddpdoctor
