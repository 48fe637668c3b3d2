// An output that doctors on other nodes may be writing too, on a shared file system. Those that were cut off from the
// group end with a report of their own, which must not take the place of the group's.
#pragma once

#include <string>
#include <tuple>

#include "facts/run.h"

namespace ddpdoctor {

// Who stands behind a result.
struct Backing {
  std::size_t doctors = 1;
  bool is_the_group = false;  // there can't be a larger one

  static Backing of(const RunFacts& facts, Position self);
};

class SharedFile {
 public:
  // At the start of the run. What is there by now is an earlier run's, and anybody's to replace.
  explicit SharedFile(std::string path) : path_(std::move(path)), at_start_(version()) {}

  bool is_open_to(const Backing& backing) const;
  // Whether it is known that no doctor of this version wrote it.
  bool is_unsigned() const;
  // Notes it on the file that is about to take its place, where the file system has extended attributes.
  static void sign(int fd, const Backing& backing);

 private:
  using Version = std::tuple<std::uint64_t, std::int64_t, std::int64_t>;
  Version version() const;

  std::string path_;
  Version at_start_;
};

}  // namespace ddpdoctor
