#include "probes/rendezvous/store_folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <thread>

#include "facts/limits.h"
#include "system/codec.h"
#include "system/crypto.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

// Both by the file system's clock, and longer than NFS caches attributes.
constexpr std::time_t seconds_until_ignored = 90;
constexpr std::time_t seconds_until_removed = 600;

std::string local_file_system(const std::string& folder) {
  struct statfs status{};
  if (::statfs(folder.c_str(), &status) != 0) return "";
  switch (status.f_type) {
    case TMPFS_MAGIC:
      return "tmpfs";
    case EXT4_SUPER_MAGIC:
      return "ext4";
    case XFS_SUPER_MAGIC:
      return "xfs";
    case BTRFS_SUPER_MAGIC:
      return "btrfs";
    case OVERLAYFS_SUPER_MAGIC:
      return "overlayfs";
    default:
      return "";
  }
}

// A network file system can take a moment to show a new file.
Fd open_peer_file(const std::string& path, Instant deadline) {
  for (;;) {
    Fd peer_file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    if (peer_file || Clock::now() >= deadline) return peer_file;
    std::this_thread::sleep_for(50ms);
  }
}

}  // namespace

StoreFolder::StoreFolder(std::string store_file, const PeerFile& own)
    : store_file_(std::move(store_file)), folder_(store_file_ + ".ddpdoctor"), own_id_(own.id) {
  constexpr int attempts = 3;  // a doctor that is leaving may remove the folder under us
  for (int attempt = 0; attempt < attempts && !own_file_; ++attempt) {
    if (::mkdir(folder_.c_str(), 0777) != 0 && errno != EEXIST) break;
    own_file_ = Fd(::open(file_path(own_id_).c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  if (!own_file_) {
    folder_error_ = error_text(errno);
    return;
  }
  // It waits, since another doctor may be trying the lock at this instant.
  if (::flock(own_file_.get(), LOCK_EX) != 0) lock_error_ = error_text(errno);
  if (const int error = write_all(own_file_.get(), encode(own)); error != 0) folder_error_ = error_text(error);
  ::fsync(own_file_.get());
}

StoreFolder::~StoreFolder() {
  own_file_ = Fd();
  ::unlink(file_path(own_id_).c_str());
  ::rmdir(folder_.c_str());
}

std::vector<PeerFile> StoreFolder::peer_files() const {
  struct stat own{};
  if (::futimens(own_file_.get(), nullptr) != 0 || ::fstat(own_file_.get(), &own) != 0) return {};
  std::vector<PeerFile> found;
  for (const auto& id : list_folder(folder_, 2 * limits::members)) {
    struct stat status{};
    if (id == own_id_ || !is_random_id(id) || ::lstat(file_path(id).c_str(), &status) != 0) continue;
    const auto age = own.st_mtime - status.st_mtime;
    if (age > seconds_until_removed) ::unlink(file_path(id).c_str());
    if (age > seconds_until_ignored || !S_ISREG(status.st_mode)) continue;
    auto peer_file = decode<PeerFile>(read_file(file_path(id)).value_or(""));
    if (!peer_file || peer_file->id != id || peer_file->endpoints.size() > limits::addresses) continue;
    peer_file->held = ::flock(open_peer_file(file_path(id), {}).get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    found.push_back(std::move(*peer_file));
  }
  return found;
}

FileView StoreFolder::view(const Strings& member_ids) const {
  FileView view{.answered = true,
                .folder_error = folder_error_,
                .lock_error = lock_error_,
                .file_system = local_file_system(parent_folder(store_file_))};
  if (struct stat status{}; ::stat(store_file_.c_str(), &status) == 0) {
    if (const int error = check_writable(store_file_); error != 0) view.file_error = error_text(error);
    if (S_ISREG(status.st_mode)) view.file_size = static_cast<std::uint64_t>(status.st_size);
    view.file_age = std::chrono::seconds(std::max<std::time_t>(0, std::time(nullptr) - status.st_mtime));
  }
  const auto deadline = Clock::now() + (view.file_system.empty() && own_file_ ? 1s : 0s);
  for (const auto& id : member_ids) {
    if (id == own_id_ || !is_random_id(id)) continue;
    const Fd peer_file = open_peer_file(file_path(id), deadline);
    if (!peer_file) view.unseen.push_back(id);
    if (peer_file && ::flock(peer_file.get(), LOCK_SH | LOCK_NB) == 0) view.unlocked.push_back(id);
  }
  return view;
}

}  // namespace ddpdoctor
