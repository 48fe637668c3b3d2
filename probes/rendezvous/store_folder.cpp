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
Fd open_card(const std::string& path, Instant deadline) {
  for (;;) {
    Fd card(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    if (card || Clock::now() >= deadline) return card;
    std::this_thread::sleep_for(50ms);
  }
}

}  // namespace

StoreFolder::StoreFolder(std::string store_file, const Card& own)
    : store_file_(std::move(store_file)), folder_(store_file_ + ".ddpdoctor"), own_id_(own.id) {
  constexpr int attempts = 3;  // a doctor that is leaving may remove the folder under us
  for (int attempt = 0; attempt < attempts && !own_card_; ++attempt) {
    if (::mkdir(folder_.c_str(), 0777) != 0 && errno != EEXIST) break;
    own_card_ = Fd(::open(card_path(own_id_).c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  if (!own_card_) {
    folder_error_ = error_text(errno);
    return;
  }
  // It waits, since another doctor may be trying the lock at this instant.
  if (::flock(own_card_.get(), LOCK_EX) != 0) lock_error_ = error_text(errno);
  if (const int error = write_all(own_card_.get(), encode(own)); error != 0) folder_error_ = error_text(error);
  ::fsync(own_card_.get());
}

StoreFolder::~StoreFolder() {
  own_card_ = Fd();
  ::unlink(card_path(own_id_).c_str());
  ::rmdir(folder_.c_str());
}

std::vector<Card> StoreFolder::cards() const {
  struct stat own{};
  if (::futimens(own_card_.get(), nullptr) != 0 || ::fstat(own_card_.get(), &own) != 0) return {};
  std::vector<Card> found;
  for (const auto& id : list_folder(folder_, 2 * limits::members)) {
    struct stat status{};
    if (id == own_id_ || !is_random_id(id) || ::lstat(card_path(id).c_str(), &status) != 0) continue;
    const auto age = own.st_mtime - status.st_mtime;
    if (age > seconds_until_removed) ::unlink(card_path(id).c_str());
    if (age > seconds_until_ignored || !S_ISREG(status.st_mode)) continue;
    auto card = decode<Card>(read_file(card_path(id)).value_or(""));
    if (!card || card->id != id || card->endpoints.size() > limits::addresses) continue;
    card->held = ::flock(open_card(card_path(id), {}).get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    found.push_back(std::move(*card));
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
  const auto deadline = Clock::now() + (view.file_system.empty() && own_card_ ? 1s : 0s);
  for (const auto& id : member_ids) {
    if (id == own_id_ || !is_random_id(id)) continue;
    const Fd card = open_card(card_path(id), deadline);
    if (!card) view.unseen.push_back(id);
    if (card && ::flock(card.get(), LOCK_SH | LOCK_NB) == 0) view.unlocked.push_back(id);
  }
  return view;
}

}  // namespace ddpdoctor
