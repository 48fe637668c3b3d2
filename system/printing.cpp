#include "system/printing.h"

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "system/files.h"

namespace ddpdoctor {
namespace {

class Printer {
 public:
  // Never destroyed, since the process may exit while the thread is held up in a write.
  static Printer& instance() {
    static auto* printer = new Printer;
    return *printer;
  }

  void add(int fd, std::string bytes, Printout kind) {
    constexpr Bytes most_unwritten = 256 << 20;
    std::unique_lock lock(mutex_);
    if (unwritten_ > most_unwritten) return note(ENOBUFS, kind);
    unwritten_ += bytes.size();
    queue_.push_back({fd, std::move(bytes), kind});
    changed_.notify_all();
    if (has_thread_) return;
    try {
      std::thread([this] { serve(); }).detach();
      has_thread_ = true;
    } catch (const std::system_error&) {
      write_first(lock);  // a process that may start no thread must still be able to say so
    }
  }

  Bytes unwritten() {
    const std::scoped_lock lock(mutex_);
    return unwritten_;
  }

  bool await(Duration limit) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, limit, [this] { return unwritten_ == 0; });
  }

  int error() {
    const std::scoped_lock lock(mutex_);
    return error_;
  }

 private:
  struct Piece {
    int fd;
    std::string bytes;
    Printout kind;
  };

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return !queue_.empty(); });
      write_first(lock);
    }
  }

  void write_first(std::unique_lock<std::mutex>& lock) {
    const auto& piece = queue_.front();  // which a deque leaves in place as it grows
    lock.unlock();
    const int error = write_all(piece.fd, piece.bytes);
    lock.lock();
    note(error, piece.kind);
    unwritten_ -= piece.bytes.size();
    queue_.pop_front();
    changed_.notify_all();
  }

  void note(int error, Printout kind) {
    if (error_ == 0 && (kind == Printout::file || (kind == Printout::text && error != EPIPE))) error_ = error;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Piece> queue_;
  Bytes unwritten_ = 0;
  int error_ = 0;
  bool has_thread_ = false;
};

}  // namespace

void print(int fd, std::string bytes, Printout kind) {
  if (!bytes.empty()) Printer::instance().add(fd, std::move(bytes), kind);
}

Bytes unwritten() { return Printer::instance().unwritten(); }

bool await_printing(Duration limit) { return Printer::instance().await(limit); }

int printing_error() { return Printer::instance().error(); }

}  // namespace ddpdoctor
