// Preloaded into one doctor, it spoils a gradient bucket around the real Gloo's allreduce. BUCKET_FAULT has:
//   kind=dropped|stale|corrupted|nudged  side=sent|received  call=N (of the process's float allreduces, from 1)
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <map>
#include <span>
#include <vector>

#include <gloo/allreduce.h>

#include "tests/doubles/knobs.h"

namespace {

std::string asked(const std::string& name) { return ddpdoctor::knob("BUCKET_FAULT", name); }

void spoil(std::span<float> values, const std::vector<float>& if_dropped, const std::vector<float>& last_time) {
  const auto kind = asked("kind");
  auto& middle = values[values.size() / 2];
  if (kind == "dropped") std::ranges::copy(if_dropped, values.begin());
  if (kind == "stale") std::ranges::copy(last_time, values.begin());
  if (kind == "corrupted") middle += 0.01F;
  if (kind == "nudged") {
    for (auto& value : values) value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) ^ 2U);
  }
}

}  // namespace

// The options let only a function of this name see them.
void gloo::allreduce(const AllreduceOptions& opts) {
  static auto* const real = reinterpret_cast<void (*)(const AllreduceOptions&)>(
      ::dlsym(RTLD_NEXT, "_ZN4gloo9allreduceERKNS_16AllreduceOptionsE"));
  static int calls = 0;
  static std::map<std::size_t, std::vector<float>> last_sent;  // by length, which tells buckets apart
  static std::map<std::size_t, std::vector<float>> last_received;
  if (opts.impl_.elementSize != sizeof(float)) return real(opts);
  const std::span values(static_cast<float*>(opts.impl_.out.front()->ptr), opts.impl_.elements);
  const bool is_due = ++calls == std::stoi(asked("call"));
  const std::vector own(values.begin(), values.end());
  if (is_due && asked("side") == "sent") spoil(values, std::vector<float>(values.size()), last_sent[values.size()]);
  real(opts);
  if (is_due && asked("side") == "received") spoil(values, own, last_received[values.size()]);
  last_sent[values.size()] = own;
  last_received[values.size()].assign(values.begin(), values.end());
}
