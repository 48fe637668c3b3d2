#include "logs/read_logs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include <fmt/format.h>

#include "logs/log_reader.h"
#include "logs/log_stream.h"
#include "system/containers.h"
#include "system/fd.h"
#include "system/files.h"
#include "system/phrases.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_files = 20000;

// Code and documents quote errors that nobody had.
bool may_be_log(const std::string& name) {
  static const auto others = words(
      ".py .pyc .ipynb .sh .sbatch .md .rst .html .c .cc .cpp .cu .h .yaml .yml .toml .pt .pth .ckpt .safetensors "
      ".npy");
  return !name.starts_with('.') && !contains(others, std::filesystem::path(name).extension().string());
}

class Reading {
 public:
  Reading(Duration patience, const std::function<void()>& on_progress)
      : patience_(patience), on_progress_(on_progress) {}

  void add(const std::string& path) {
    std::error_code error;
    if (path != "-" && std::filesystem::is_directory(path, error)) return add_folder(path);
    if (path != "-" && ::access(path.c_str(), R_OK) != 0)
      throw UsageError(fmt::format("can't read {}: {}", shown(path), error_text(errno)));
    add_file(path);
  }

  LogFacts read() {
    Strings refusals;
    for (const auto& path : files_) {
      const auto refusal = read_file(path);
      if (!refusal.empty())
        refusals.push_back(fmt::format("{}: {}", path == "-" ? "standard input" : shown(path), refusal));
    }
    auto facts = ledger_.take();
    if (facts.files.empty())
      throw UsageError(refusals.empty() ? "there is no log in that folder" : "no log to read. " + list_of(refusals, 3));
    std::erase_if(refusals, [](const std::string& each) { return each.ends_with("it is empty"); });
    if (!refusals.empty()) facts.notes.push_back("Not read: " + list_of(refusals, 3));
    return facts;
  }

 private:
  void add_file(const std::string& path) {
    if (files_.size() >= most_files)
      throw UsageError(fmt::format("more than {} files; name the logs of one job", most_files));
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || seen_.emplace(status.st_dev, status.st_ino).second)
      files_.push_back(path);
  }

  void add_folder(const std::string& path) {
    if (::access(path.c_str(), R_OK | X_OK) != 0) return add_file(path);  // which says why
    auto names = list_folder(path, most_files + 1);
    if (names.size() > most_files || ++folders_ > most_files)
      throw UsageError(fmt::format("more than {} files; name the logs of one job", most_files));
    std::ranges::sort(names, natural_less);
    for (const auto& name : names) {
      on_progress_();
      const auto inner = std::filesystem::path(path) / name;
      std::error_code error;
      if (!may_be_log(name)) continue;
      if (std::filesystem::is_directory(std::filesystem::symlink_status(inner, error))) add_folder(inner.string());
      if (std::filesystem::is_regular_file(inner, error)) add_file(inner.string());
    }
  }

  // Why it is no log, if it is none.
  std::string read_file(const std::string& path) {
    on_progress_();
    const Fd file(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file) {
      ledger_.facts().is_partial = true;
      return error_text(errno);
    }
    const auto name = path == "-" ? "stdin" : path;
    LogReader reader(matcher_, ledger_, name);
    const auto end = read_log_stream(file.get(), patience_, [&](std::string_view piece) {
      on_progress_();
      reader.feed(piece);
    });
    if (!end.refusal.empty()) return end.refusal;
    reader.finish();
    if (!end.damage.empty()) {
      ledger_.facts().is_partial = true;
      ledger_.facts().notes.push_back(fmt::format("Only a part of {} was read: {}", shown(name), end.damage));
    }
    return "";
  }

  Duration patience_;
  const std::function<void()>& on_progress_;
  Strings files_;
  std::size_t folders_ = 0;
  std::set<std::pair<dev_t, ino_t>> seen_;
  LogMatcher matcher_;
  Ledger ledger_;
};

}  // namespace

LogFacts read_logs(const Strings& paths, Duration patience, const std::function<void()>& on_progress) {
  Reading reading(patience, on_progress);
  for (const auto& path : paths) reading.add(path);
  return reading.read();
}

}  // namespace ddpdoctor
