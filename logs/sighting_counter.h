// Keeps what was seen in bounded memory: copies of a line by one speaker are counted.
#pragma once

#include <set>
#include <unordered_map>

#include "diagnosis/logs/log_facts.h"

namespace ddpdoctor {

class SightingCounter {
 public:
  void add(Sighting sighting);
  void add_speaker(std::size_t file, const Speaker& speaker);
  // All that came from the file that is being read.
  void forget_latest(std::size_t file);
  LogFacts& facts() { return facts_; }
  LogFacts take();

 private:
  struct Entry {
    std::size_t index;
    std::uint64_t line;  // where its latest copy starts
  };

  LogFacts facts_;
  std::unordered_map<std::size_t, Entry> by_hash_;
  std::map<const LogRule*, std::size_t> counts_;
  std::set<std::pair<std::size_t, Speaker>> speakers_;
  std::size_t bytes_ = 0;
};

}  // namespace ddpdoctor
