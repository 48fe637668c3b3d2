#include "probes/gpu/copy_probe.h"

#include <algorithm>
#include <list>
#include <map>

#include <fmt/format.h>

#include "collectives/communicator.h"
#include "collectives/gpu_lane.h"
#include "collectives/pattern.h"
#include "probes/host/pci.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t copy_size = 32 << 20;
constexpr Pattern::Stretch whole{0, copy_size / sizeof(std::uint32_t)};

class PinnedBuffer final : public Buffer {
 public:
  explicit PinnedBuffer(GpuContext& gpu) : memory_(gpu.pin(copy_size)) {}

  std::span<std::byte> bytes() override { return {memory_.get(), copy_size}; }
  void store(std::size_t offset, std::span<const std::byte> source) override {
    std::ranges::copy(source, bytes().subspan(offset, source.size()).begin());
  }
  std::span<const std::byte> load(std::size_t offset, std::size_t length) override {
    return bytes().subspan(offset, length);
  }

 private:
  GpuMemory memory_;
};

class CopyTests {
 public:
  CopyTests(Duration limit, const ChildTask<GpuCopies>::Report& report) : limit_(limit), report_(report) {}

  void from_host(int ordinal) {
    attempt({.to = ordinal, .step = CopyStep::opening}, [&](GpuCopy& copy) {
      const auto bus_id = lower_case(driver_->gpus().at(static_cast<std::size_t>(ordinal)).bus_id);
      copy.is_far = !run_near("/sys/bus/pci/devices/" + bus_id);
      auto* seat = &seats_.emplace_back(*driver_, ordinal, limit_);
      auto& gpu = seat->lane.gpu();
      copy.free_memory = gpu.free_memory();
      copy.step = CopyStep::pinning;
      PinnedBuffer host(gpu);
      copy.step = CopyStep::copying;
      report_(copies_);
      const auto pattern = fresh_pattern();
      pattern.fill(host, whole);
      copy.rate = timed(seat->lane, [&] { gpu.upload(seat->buffer.bytes().data(), host.bytes().data(), copy_size); });
      judge(pattern, seat->buffer, copy);
      if (copy.outcome == CopyOutcome::passed) sound_.emplace(ordinal, seat);
    });
  }

  void between_peers() {
    for (const auto& [from, source] : sound_) {
      for (const auto& [to, target] : sound_) {
        if (from != to) between(from, *source, to, *target);
      }
    }
  }

 private:
  struct Seat {
    Seat(CudaDriver& driver, int ordinal, Duration limit) : lane(driver, ordinal, limit), buffer(lane, copy_size) {}
    GpuLane lane;
    GpuBuffer buffer;
  };

  void between(int from, Seat& source, int to, Seat& target) {
    attempt({.from = from, .to = to}, [&](GpuCopy& copy) {
      auto& gpu = source.lane.gpu();
      auto& peer = target.lane.gpu();
      copy.outcome = CopyOutcome::no_access;
      if (!gpu.open_peer(peer)) return;
      const auto pattern = fresh_pattern();
      pattern.fill(source.buffer, whole);
      copy.rate = timed(source.lane, [&] {
        gpu.copy_to_peer(peer, target.buffer.bytes().data(), source.buffer.bytes().data(), copy_size);
      });
      judge(pattern, target.buffer, copy);
      gpu.close_peer(peer);  // without NVSwitch, a GPU may have only eight at a time
    });
  }

  // The copy is reported as hung before it starts, which stands if this process never speaks again.
  template <class Test>
  void attempt(const GpuCopy& planned, const Test& test) {
    if (is_spoilt_) return;
    auto& copy = copies_.emplace_back(planned);
    report_(copies_);
    try {
      test(copy);
    } catch (const CudaError& error) {
      copy = {copy.from, copy.to, CopyOutcome::failed, {}, copy.free_memory, error.code, error.what(), copy.step};
      is_spoilt_ = copy.from.has_value();
    } catch (const CollectiveTimeout& error) {
      copy = {copy.from, copy.to, CopyOutcome::hung, {}, copy.free_memory, 0, error.what(), copy.step};
      is_spoilt_ = true;
    }
    report_(copies_);
  }

  Pattern fresh_pattern() { return Pattern::of_rank({Collective::broadcast, DataType::uint32}, 0, 1, ++salt_); }

  // The first copy pays for setting up the path. One over NVLink is so short that the time to queue it would show, so
  // those are timed as a batch, behind one that keeps the GPU busy meanwhile.
  template <class Copy>
  static Rate timed(GpuLane& lane, const Copy& copy) {
    const auto batch = std::clamp<std::int64_t>(2ms / std::min(lane.time_of(copy), lane.time_of(copy)), 1, 32);
    Latency best = Latency::max();
    for (int i = 0; i < 2; ++i) {
      if (batch > 1) copy();
      best = std::min(best, lane.time_of([&] {
        for (int queued = 0; queued < batch; ++queued) copy();
      }));
    }
    return Rate::of(copy_size, best / batch);
  }

  static void judge(const Pattern& pattern, Buffer& arrived, GpuCopy& copy) {
    const auto wrong = pattern.check(arrived, whole);
    copy.outcome = wrong.first ? CopyOutcome::wrong : CopyOutcome::passed;
    if (wrong.first) copy.error = fmt::format("{}; {}", count_of(wrong.count, "wrong word"), wrong.first->text());
  }

  Duration limit_;
  const ChildTask<GpuCopies>::Report& report_;
  std::unique_ptr<CudaDriver> driver_ = load_cuda();
  std::list<Seat> seats_;
  std::map<int, Seat*> sound_;
  GpuCopies copies_;
  std::uint32_t salt_ = 0;
  bool is_spoilt_ = false;  // later copies would fail for the same fault, and be blamed for it
};

}  // namespace

GpuProbe::GpuProbe(EventLoop& loop, const std::vector<int>& ordinals, bool tests_peers, Duration limit,
                   std::function<void(GpuCopies)> done)
    : ChildTask(
          loop, limit + 1s,
          [&](const auto& report) {
            // Never destroyed: the end of the process frees everything, and can't wait on a hung GPU.
            static CopyTests tests(limit, report);
            for (const int ordinal : ordinals) tests.from_host(ordinal);
            if (tests_peers) tests.between_peers();
          },
          [done = std::move(done)](ChildResult<GpuCopies> outcome) {
            auto& copies = outcome.value;
            if (!outcome.trouble.empty() && !copies.empty() && copies.back().outcome == CopyOutcome::hung) {
              copies.back().error = outcome.trouble;
              if (!outcome.timed_out) copies.back().outcome = CopyOutcome::failed;
            }
            done(std::move(copies));
          }) {}

}  // namespace ddpdoctor
