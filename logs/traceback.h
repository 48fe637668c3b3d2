// One speaker's Python traceback, as far as it has been read.
#pragma once

#include "diagnosis/logs/log_facts.h"

namespace ddpdoctor {

struct Traceback {
  std::uint64_t line = 0;  // of its last frame
  Depth depth = Depth::unknown;
  std::string user_code;
  std::optional<int> local_rank;  // mp.spawn tells the traceback of one of its processes
  bool was_known = false;         // the last exception was one of the table's
  bool is_chained = false;
  bool is_ignored = false;      // by Python, as in a destructor
  bool is_of_download = false;  // whose network errors are not the group's
  std::optional<std::uint64_t> ignored_at;
  std::optional<Sighting> unended;  // its heading, while no exception has followed

  void follow(const LogMatch& match, std::uint64_t at);
  bool reaches(std::uint64_t at) const;
};

}  // namespace ddpdoctor
