// The lines of all logs together, with each rank and host filled in that any of them shows.
#pragma once

#include "diagnosis/finding.h"
#include "diagnosis/logs/log_facts.h"

namespace ddpdoctor {

using Lines = std::vector<const Sighting*>;

// A finding, and the lines that decide it.
struct Case {
  Finding finding;
  Lines lines;
  bool names_culprits = false;  // in its summary
};

class JobLog {
 public:
  explicit JobLog(LogFacts facts);

  const LogFacts& facts() const { return facts_; }
  // Those that wrote something, or that the world size or a higher rank implies.
  const std::set<int>& ranks() const { return ranks_; }
  bool has_written(int rank) const { return writers_.contains(rank); }
  // Whether torchrun shows in any log.
  bool has_launcher() const { return has_launcher_; }
  // Empty where the logs don't show it.
  std::string host_of_rank(int rank) const;
  std::string host_of_address(const std::string& address) const;
  Strings hosts() const;

  // The earliest first: by time where all have one, and otherwise as they were read.
  template <class Predicate>
  Lines where(const Predicate& holds) const {
    Lines lines;
    for (const auto& sighting : facts_.sightings) {
      if (holds(sighting)) lines.push_back(&sighting);
    }
    return in_order(std::move(lines));
  }
  void forget(const Lines& lines);
  Lines with(std::initializer_list<Role> roles) const;
  static Lines in_order(Lines lines);
  // Nothing where they are in different files and lack a time.
  static std::optional<bool> is_before(const Sighting& a, const Sighting& b);
  // Whether its log went on for long with no sign of failure.
  bool was_outlived(const Sighting& line) const;

  // "rank 3 on n1", as far as is known; empty if nothing is.
  static std::string who(const Speaker& speaker);
  // "FILE:LINE (who): text", and how many more there are like it.
  std::string cite(const Lines& copies) const;
  // One for each wording, and each exit code.
  Strings cite_each_kind(const Lines& lines) const;
  static void blame(Finding& finding, const Speaker& speaker);
  void blame(Finding& finding, int rank) const { blame(finding, {.host = host_of_rank(rank), .rank = rank}); }
  // "rank 3 on n1" or "ranks 0-3 on n[1-2]", for a finding that blames any.
  static std::string culprits_of(const Finding& finding);

 private:
  void number_tasks();
  void share_identities();
  void place_ranks();
  void count_ranks();

  LogFacts facts_;
  std::set<int> ranks_;
  std::set<int> writers_;
  bool has_launcher_ = false;
  std::map<int, std::string> rank_hosts_;
  std::map<std::string, std::set<std::string>> address_hosts_;
  std::vector<std::set<std::uint64_t>> failure_lines_;  // by file
};

}  // namespace ddpdoctor
