#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "system/containers.h"
#include "system/crypto.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

int write_through(const std::string& path, std::string_view content, Duration patience) {
  // O_NONBLOCK makes a pipe with no reader an error instead of an endless wait.
  Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  const int error = file ? write_all(file.get(), content, patience) : errno;
  return error != 0 ? error : close_written(std::move(file));
}

int replace_by_draft(const std::string& path, std::string_view content, const Replacement& how) {
  const auto draft = parent_folder(path) + "/.draft-" + random_id();
  const Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) return errno;
  int error = write_all(file.get(), content);
  if (error == 0) error = close_written(Fd(::dup(file.get())));
  if (struct stat old{}; error == 0 && ::stat(path.c_str(), &old) == 0) ::fchmod(file.get(), old.st_mode & 0777);
  if (error == 0 && how.confirm && !how.confirm(file.get())) error = ECANCELED;
  if (error == 0 && std::rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) ::unlink(draft.c_str());
  return error;
}

// The room is claimed first, so that no byte changes unless all fit.
int replace_in_place(const std::string& path, std::string_view content, off_t old_size, const Replacement& how) {
  Fd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) return errno;
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && content.size() > limit.rlim_cur) return EFBIG;
  if (how.confirm && !how.confirm(file.get())) return ECANCELED;
  const auto size = static_cast<off_t>(content.size());
  int error = size > 0 ? ::posix_fallocate(file.get(), 0, size) : 0;
  if (error == 0) error = write_all(file.get(), content);
  if (::ftruncate(file.get(), error == 0 ? size : old_size) != 0 && error == 0) error = errno;
  return error != 0 ? error : close_written(std::move(file));
}

}  // namespace

int replace_file(const std::string& path, std::string_view content, const Replacement& how) {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return write_through(path, content, how.patience);
  const auto target = link_target(path);
  // /dev/fd can lead to a file that has no name.
  if (std::error_code nameless; exists && !std::filesystem::equivalent(path, target, nameless))
    return replace_in_place(path, content, old.st_size, how);
  const int error = replace_by_draft(target, content, how);
  // The file may be ours to write although its folder is not, or be mounted into a container by itself.
  const bool must_stay = exists && is_one_of(error, {EACCES, EPERM, EROFS, EBUSY});
  return must_stay ? replace_in_place(path, content, old.st_size, how) : error;
}

}  // namespace ddpdoctor
