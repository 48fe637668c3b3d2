#include "cli/shared_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <cerrno>

#include "diagnosis/launch/rules.h"
#include "system/fd.h"

namespace ddpdoctor {
namespace {

constexpr const char* backing_attribute = "user.ddpdoctor.doctors";

}  // namespace

Backing Backing::of(const RunFacts& facts, Position self) {
  const auto is_gone = [&](const Departure& each) {
    return self != facts.coordinator && each.member == facts.roster[facts.coordinator].id && each.is_unannounced();
  };
  // Whoever lost the coordinator can't know whether the others did too.
  if (facts.roster.empty() || std::ranges::any_of(facts.departures, is_gone)) return {};
  const auto lost = static_cast<std::size_t>(std::ranges::count_if(facts.departures, &Departure::is_unannounced));
  const auto doctors = facts.roster.size() - std::min(lost, facts.roster.size() - 1);
  return {doctors, doctors > 1 && lost == 0 && is_majority(facts)};
}

SharedFile::Version SharedFile::version() const {
  // NFS answers a plain stat from its cache, but asks the server at each open.
  struct stat status{};
  if (::stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) return {};
  const Fd file(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file || ::fstat(file.get(), &status) != 0) return {};
  return {status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

bool SharedFile::is_open_to(const Backing& backing) const {
  if (const auto now = version(); now == at_start_ || now == Version{}) return true;
  std::array<char, 16> digits{};
  ::getxattr(path_.c_str(), backing_attribute, digits.data(), digits.size() - 1);
  const auto doctors = parse_integer(digits.data());
  return doctors ? std::cmp_greater_equal(backing.doctors, *doctors) : backing.is_the_group;
}

bool SharedFile::is_unsigned() const {
  return version() != Version{} && ::getxattr(path_.c_str(), backing_attribute, nullptr, 0) < 0 && errno == ENODATA;
}

void SharedFile::sign(int fd, const Backing& backing) {
  const auto digits = std::to_string(backing.doctors);
  ::fsetxattr(fd, backing_attribute, digits.data(), digits.size(), 0);
}

}  // namespace ddpdoctor
