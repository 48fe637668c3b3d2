#pragma once

// The hosts of --hosts and --hostfile.

#include "system/text/text.h"

namespace ddpdoctor {

struct ListedHost {
  std::string name;
  std::string user;  // empty where ssh's configuration decides
  std::optional<int> slots;
  std::optional<int> ssh_port;

  // As ssh takes it, and as a host file does.
  std::string destination() const { return user.empty() ? name : user + "@" + name; }
  bool operator==(const ListedHost&) const = default;
};

// Each host once, in order; where one is repeated, its slots add up, as in Open MPI and PBS. `source` names the text in
// the UsageError for a line that can't be used.
std::vector<ListedHost> read_hosts(std::string_view text, const std::string& source);

}  // namespace ddpdoctor
