// Reads one log, piece by piece, into a ledger.
#pragma once

#include "logs/ledger.h"
#include "logs/passage.h"
#include "logs/traceback.h"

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
  void read_passage(bool is_all);
  // The matches are in `text`, where the record starts at `offset`.
  void read_record(const Record& record, std::span<const LogMatch> matches, std::string_view text, std::size_t offset);
  // `text` starts with the record, and the match's positions count from there.
  Sighting sighting_of(const Record& record, const LogMatch& match, std::string_view text) const;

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
