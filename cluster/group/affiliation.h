// Which doctors belong together. A port says little, since every job's default is the same one.
#pragma once

#include "facts/launch/launch.h"
#include "facts/rendezvous/store.h"

namespace ddpdoctor {

// What a doctor tells one that it asks to join. All but the user are digests, keyed with the token, and empty where
// they don't apply.
struct Affiliation {
  // With a token, neither the user nor the allocation is given: to share one says that they are meant to meet.
  std::string user;  // empty where the uid has no name
  std::optional<std::uint32_t> uid;
  std::string allocation;  // the Slurm job that it runs in, whatever started it there
  std::string launcher;    // of what srun or mpirun gives all its tasks and nobody else
  std::string rdzv_id;
  std::string master;
  DDPDOCTOR_FIELDS(user, uid, allocation, launcher, rdzv_id, master)

  // All but the master, since two names can lead to one node.
  std::optional<Objection> objection_to(const Affiliation& other) const;
  // Equal for doctors that would all meet.
  std::string group_name() const;
  std::string user_text() const;
};

// `limit` is for looking the user up.
Affiliation affiliation_of(const Launch& launch, const Environment& environment, const std::string& token,
                           Duration limit);

// It reads alike at both ends.
std::string objection_text(Objection objection);

}  // namespace ddpdoctor
