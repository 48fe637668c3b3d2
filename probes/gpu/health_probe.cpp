#include "probes/gpu/health_probe.h"

#include <pwd.h>
#include <sys/stat.h>

#include <utility>

#include <fmt/format.h>

#include "devices/nvml_library.h"
#include "probes/gpu/inventory.h"
#include "system/codec.h"
#include "system/files.h"
#include "system/polling.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// In a container, NVML may give the host's pids, and the process of that number here is then another.
std::string user_of(int pid) {
  const auto folder = fmt::format("/proc/{}", pid);
  struct stat entry{};
  if (::stat(folder.c_str(), &entry) != 0) return "";
  if (has_own_pids() && read_file(folder + "/maps", 8 << 20).value_or("").find("/libcuda.so") == std::string::npos)
    return "";
  const passwd* user = ::getpwuid(entry.st_uid);
  return user != nullptr ? user->pw_name : fmt::format("uid {}", entry.st_uid);
}

class HealthReader {
 public:
  HealthReader(const Strings& bus_ids, bool reads_counters) : reads_counters_(reads_counters) {
    try {
      for (const auto& bus_id : bus_ids) gpus_.emplace_back(bus_id).watch_events();
    } catch (const LibraryError& error) {
      blank_ = {Driver::absent, error.what()};
    } catch (const NvmlError& error) {
      blank_ = {Driver::refused, error.what(), error.code == nvml::version_mismatch};
    }
  }

  HealthView read() {
    // The doctor's own ranks stay listed for a moment after they have been ended.
    if (holders_at_first_) poll_until([&] { return count_holders() <= holders_at_first_; }, 5s);
    auto view = blank_;
    for (auto& gpu : gpus_) {
      auto& holders = view.gpus.emplace_back(gpu.health(reads_counters_)).holders;
      if (!holders) continue;
      for (auto& holder : *holders) holder.user = user_of(holder.pid);
    }
    if (!holders_at_first_) holders_at_first_ = count_holders();
    view.watched = since(start_);
    return view;
  }

 private:
  std::size_t count_holders() {
    std::size_t count = 0;
    for (auto& gpu : gpus_) count += gpu.holders().value_or(std::vector<GpuHolder>{}).size();
    return count;
  }

  bool reads_counters_;
  HealthView blank_{Driver::ready};
  std::vector<ManagedGpu> gpus_;
  std::optional<std::size_t> holders_at_first_;
  Instant start_ = Clock::now();
};

}  // namespace

HealthProbe::HealthProbe(EventLoop& loop, const Strings& bus_ids, bool reads_counters) : deadline_(loop) {
  const auto serve = [&](const ParentPipe& parent) {
    HealthReader reader(bus_ids, reads_counters);
    while (parent.receive()) parent.send(encode(reader.read()));
  };
  child_ = std::make_unique<Child>(
      loop, serve,
      Child::Handlers{[this](const std::string& body) { answer(decode<HealthView>(body).value_or(HealthView{})); },
                      [this](const Exit& how) { give_up("its process " + how.text); }});
}

void HealthProbe::read(Duration limit, Done done) {
  if (!child_) return done(at_its_end_);
  if (std::exchange(done_, std::move(done))) return;
  child_->send("read");
  deadline_.start(limit, [this, limit] { give_up("no answer within " + duration_text(limit)); });
}

void HealthProbe::answer(HealthView view) {
  deadline_.cancel();
  if (done_) std::exchange(done_, nullptr)(std::move(view));
}

void HealthProbe::give_up(std::string why) {
  at_its_end_ = {Driver::hung, std::move(why)};
  child_.reset();
  answer(at_its_end_);
}

}  // namespace ddpdoctor
