#include "system/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "system/crypto.h"
#include "system/fd.h"

namespace ddpdoctor {
namespace {

int write_to(const std::string& path, int flags, std::string_view content) {
  // O_NONBLOCK makes a pipe with no reader an error instead of an endless wait.
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK | flags, 0666));
  if (!file || ::fcntl(file.get(), F_SETFL, flags & O_APPEND) != 0) return errno;
  return write_all(file.get(), content);
}

}  // namespace

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return std::nullopt;
  std::string content;
  std::array<char, 8192> buffer{};
  while (content.size() < limit) {
    const auto count = ::read(file.get(), buffer.data(), std::min(buffer.size(), limit - content.size()));
    if (count < 0) return std::nullopt;
    if (count == 0) break;
    content.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return content;
}

Strings list_folder(const std::string& path, std::size_t limit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  Strings names;
  while (folder && names.size() < limit) {
    const dirent* entry = ::readdir(folder.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

std::string parent_folder(const std::string& path) {
  const auto slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

int write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return 0;
}

int check_writable(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) return EISDIR;
    return ::access(path.c_str(), W_OK) == 0 ? 0 : errno;
  }
  if (errno != ENOENT || path.empty()) return errno;
  return ::access(parent_folder(path).c_str(), W_OK | X_OK) == 0 ? 0 : errno;
}

int replace_file(const std::string& path, std::string_view content) {
  struct stat status{};
  const bool exists = ::lstat(path.c_str(), &status) == 0;
  const auto folder = parent_folder(path);
  if (exists && (!S_ISREG(status.st_mode) || ::access(folder.c_str(), W_OK) != 0)) {
    return write_to(path, O_TRUNC, content);
  }
  const auto draft = folder + "/.draft-" + random_id();
  int error = write_to(draft, O_EXCL, content);
  if (error == 0 && exists) ::chmod(draft.c_str(), status.st_mode & 0777);
  if (error == 0 && std::rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) ::unlink(draft.c_str());
  return error;
}

}  // namespace ddpdoctor
