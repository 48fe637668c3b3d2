#include "system/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>

#include "system/process/shortage.h"

namespace ddpdoctor {

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) {
    noted(errno);
    return std::nullopt;
  }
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
  if (!folder) noted(errno);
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

std::string link_target(const std::string& path) {
  constexpr int most_links = 40;
  std::filesystem::path target = path;
  std::error_code no_link;
  for (int links = 0; links < most_links; ++links) {
    const auto next = std::filesystem::read_symlink(target, no_link);
    if (no_link) break;
    target = target.parent_path() / next;
  }
  return target.string();
}

int write_all(int fd, std::string_view bytes, std::optional<Duration> patience) {
  while (!bytes.empty()) {
    const auto count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd room{.fd = fd, .events = POLLOUT};
      if (::poll(&room, 1, patience ? static_cast<int>(patience->count()) : -1) == 0) return ETIMEDOUT;
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

int close_written(Fd file) { return ::close(file.release()) == 0 || errno == EINTR ? 0 : errno; }

int check_writable(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) return EISDIR;
    return ::access(path.c_str(), W_OK) == 0 ? 0 : errno;
  }
  if (errno != ENOENT || path.empty()) return errno;
  return ::access(parent_folder(link_target(path)).c_str(), W_OK | X_OK) == 0 ? 0 : errno;
}

}  // namespace ddpdoctor
