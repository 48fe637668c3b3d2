// Reads one log, piece by piece, into a counter.
#pragma once

#include "logs/line_joiner.h"
#include "logs/own_output.h"
#include "logs/sighting_counter.h"
#include "logs/traceback.h"

namespace ddpdoctor {

class LogReader {
 public:
  // What the matcher's filter must find beside the table's wordings.
  static Strings keys();

  LogReader(LogMatcher& matcher, SightingCounter& counter, std::string name);
  LogReader(const LogReader&) = delete;
  LogReader& operator=(const LogReader&) = delete;
  ~LogReader() = default;

  void feed(std::string_view piece);
  // Adds the file to the counter's, unless it is nothing but the doctor's own output: then it returns false.
  bool finish();

 private:
  void read_line(const RawLine& line);
  void read_records(bool is_all);
  // The matches are in `passage`, where the record starts at `offset`.
  void read_record(const Record& record, std::span<const LogMatch> matches, MaskedText& passage, std::size_t offset);
  void weigh_last_words(const Record& record, bool is_known, MaskedText& passage, std::size_t offset);
  // This match's positions count from the record's start.
  Sighting sighting_of(const Record& record, const LogMatch& match, MaskedText& passage, std::size_t offset) const;

  LogMatcher& matcher_;
  SightingCounter& counter_;
  LogFile file_;
  std::size_t index_;
  Speaker owner_;
  Prefilter prefilter_;
  OwnOutput own_output_;
  LineJoiner joiner_;
  std::map<Speaker, Traceback> tracebacks_;
  std::optional<Sighting> last_words_;  // a line that no rule knows, and that sounds like a failure
  int lines_since_last_words_ = 0;
};

}  // namespace ddpdoctor
