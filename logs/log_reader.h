// Reads one log, piece by piece, into a ledger.
#pragma once

#include "logs/ledger.h"
#include "logs/passage.h"

namespace ddpdoctor {

class LogReader {
 public:
  LogReader(LogMatcher& matcher, Ledger& ledger, std::string name);
  LogReader(const LogReader&) = delete;
  LogReader& operator=(const LogReader&) = delete;
  ~LogReader() = default;

  void feed(std::string_view piece);
  // Adds the file to the ledger's.
  void finish();

 private:
  // One speaker's, so far.
  struct Traceback {
    std::uint64_t line = 0;  // of its last frame
    Depth depth = Depth::unknown;
    std::string user_code;
    std::optional<int> local_rank;  // mp.spawn tells the traceback of one of its processes
    bool was_known = false;         // the last exception was one of the table's
    bool is_chained = false;
  };

  void read_passage(bool is_all);
  void read_record(const Record& record, std::span<const LogMatch> matches, std::size_t offset);
  static void follow(Traceback& traceback, const LogMatch& match, std::uint64_t line);
  Sighting sighting_of(const Record& record, const LogMatch& match, std::size_t start) const;

  LogMatcher& matcher_;
  Ledger& ledger_;
  LogFile file_;
  std::size_t index_;
  Speaker owner_;
  Sieve sieve_;
  Passage passage_;
  std::map<Speaker, Traceback> tracebacks_;
};

}  // namespace ddpdoctor
