#include "probes/rdma/rdma_probe.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "collectives/pattern.h"
#include "devices/queue_pair.h"
#include "probes/host/pci.h"
#include "system/codec.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// The first bytes of the registered memory carry the messages, and the rest the writes.
constexpr std::size_t note_size = 8;
constexpr std::size_t notes_room = 64;

enum class Note : std::uint8_t { ping, written };

class Tester {
 public:
  Tester(const RdmaPort& port, int gid_index, const NcclSettings& settings, Duration limit)
      : device_(port.device), pair_(device_, port, gid_index, settings, limit), memory_(register_most()) {
    pair_.expect(*memory_, incoming());
  }

  RdmaTicket ticket() const {
    return {pair_.number(), std::bit_cast<std::uintptr_t>(memory_->addr), memory_->rkey, memory_->length};
  }

  void connect(const RdmaPeer& peer) {
    peer_ = peer.ticket;
    const auto room = std::clamp<Bytes>(peer_.size, notes_room, memory_->length) - notes_room;
    written_ = {notes_room, room / sizeof(std::uint32_t)};
    pair_.connect(peer.port, peer.gid, peer_.queue_pair, peer.mtu);
  }

  // `result.outcome` says at each moment what a failure would be.
  void lead(RdmaResult& result) {
    result.outcome = RdmaOutcome::no_answer;
    result.latency = median_of(200, [&] { exchange(Note::ping); }) / 2;

    result.outcome = RdmaOutcome::write_failed;
    pattern().fill(buffer_, written_);
    const auto bytes = buffer_.bytes().subspan(notes_room, written_.count * sizeof(std::uint32_t));
    const auto write = [&](int times) { pair_.write(*memory_, bytes, peer_.address + notes_room, peer_.key, times); };
    // A fast port would stand idle between single writes.
    const int at_once = median_of(1, [&] { write(1); }) < 10ms ? QueuePair::most_in_flight : 1;
    result.size = bytes.size();
    result.bandwidth = Rate::of(bytes.size(), median_of(16, [&] { write(at_once); }) / at_once);
    exchange(Note::written);
    result.outcome = RdmaOutcome::passed;
  }

  void follow(RdmaResult& result) {
    result.outcome = RdmaOutcome::no_answer;
    for (int served = 0; served < 1000; ++served) {
      pair_.await_arrival();
      const bool is_last = incoming().front() == static_cast<std::byte>(Note::written);
      pair_.expect(*memory_, incoming());
      pair_.send(*memory_, outgoing());
      if (!is_last) continue;
      const auto wrong = pattern().check(buffer_, written_).first;
      result.outcome = wrong ? RdmaOutcome::corrupted : RdmaOutcome::passed;
      if (wrong) result.error = wrong->text();
      return;
    }
  }

 private:
  static Pattern pattern() { return Pattern::of_rank({Collective::broadcast, DataType::uint32}, 0, 1, 1); }

  // Of at most `most` runs: fewer on a slow link.
  template <class Run>
  static Latency median_of(std::size_t most, const Run& run) {
    std::vector<Latency> times;
    for (const auto first = Clock::now(); times.empty() || (times.size() < most && since(first) < 200ms);) {
      const auto start = Clock::now();
      run();
      times.emplace_back(Clock::now() - start);
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  // A low memlock limit is another probe's business, so the path is tested with what can be had.
  Owned<ibv_mr> register_most() {
    constexpr std::size_t least = 16 << 10;
    for (auto length = buffer_.bytes().size(); length > least; length /= 4) {
      try {
        return device_.register_memory(buffer_.bytes().first(length));
      } catch (const VerbsError&) {
        continue;
      }
    }
    return device_.register_memory(buffer_.bytes().first(least));
  }

  std::span<std::byte> outgoing() { return buffer_.bytes().first(note_size); }
  std::span<std::byte> incoming() { return buffer_.bytes().subspan(note_size, note_size); }

  void exchange(Note note) {
    outgoing().front() = static_cast<std::byte>(note);
    pair_.send(*memory_, outgoing());
    pair_.await_arrival();
    pair_.expect(*memory_, incoming());
  }

  VerbsDevice device_;
  HostBuffer buffer_{4 << 20};
  QueuePair pair_;
  Owned<ibv_mr> memory_;
  RdmaTicket peer_;
  Pattern::Stretch written_;
};

void serve(const ParentPipe& parent, const std::function<std::unique_ptr<Tester>()>& open, bool is_source) {
  RdmaResult result{.outcome = RdmaOutcome::cannot_open};
  const RdmaResult well{.outcome = RdmaOutcome::passed};
  std::unique_ptr<Tester> tester;
  try {
    tester = open();
    parent.send(encode(RdmaNews{well, tester->ticket()}));
    result.outcome = RdmaOutcome::cannot_connect;
    tester->connect(decode<RdmaPeer>(parent.receive().value_or("")).value());
    parent.send(encode(RdmaNews{well}));
    parent.receive();
    is_source ? tester->lead(result) : tester->follow(result);
  } catch (const std::exception& error) {
    result.error = error.what();
  }
  parent.send(encode(RdmaNews{result}));
  parent.receive();  // the other end may still need this one's acknowledgements
}

}  // namespace

RdmaEnd::RdmaEnd(EventLoop& loop, const RdmaPort& port, int gid_index, const NcclSettings& settings, bool is_source,
                 Duration limit, Done done)
    : limit_(limit), watchdog_(loop) {
  // A target hears nothing while it is written to, and its source is the one to give up.
  const auto open = [&] {
    run_near("/sys/class/infiniband/" + port.device + "/device");
    return std::make_unique<Tester>(port, gid_index, settings, is_source ? limit : 2 * limit);
  };
  child_ = std::make_unique<Child>(
      loop, [&](const ParentPipe& parent) { serve(parent, open, is_source); },
      Child::Handlers{[this](const std::string& body) { answer(decode<RdmaNews>(body).value_or(RdmaNews{})); },
                      [this](const Exit& how) { lose("its process " + how.text); }});
  begin("", RdmaOutcome::cannot_open, std::move(done));
}

void RdmaEnd::connect(const RdmaPeer& peer, Done done) {
  begin(encode(peer), RdmaOutcome::cannot_connect, std::move(done));
}

void RdmaEnd::run(Done done) { begin("go", RdmaOutcome::no_answer, std::move(done)); }

void RdmaEnd::begin(const std::string& order, RdmaOutcome if_lost, Done done) {
  if (done_ || !child_) return done({});
  done_ = std::move(done);
  if_lost_ = if_lost;
  if (!order.empty()) child_->send(order);
  const auto limit = if_lost == RdmaOutcome::no_answer ? (2 * limit_) + 2s : limit_;
  watchdog_.start(limit, [this, limit] { lose("libibverbs did not return within " + duration_text(limit)); });
}

void RdmaEnd::answer(RdmaNews news) {
  watchdog_.cancel();
  if (done_) std::exchange(done_, nullptr)(std::move(news));
}

void RdmaEnd::lose(const std::string& why) {
  child_.reset();
  answer({{.outcome = if_lost_, .error = why}});
}

}  // namespace ddpdoctor
