#include "workloads/reducer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "workloads/floats.h"

namespace ddpdoctor {

std::vector<std::size_t> bucket_starts(const Architecture& architecture) {
  constexpr std::size_t mebibyte = (1 << 20) / sizeof(float);
  std::vector<std::size_t> starts;
  auto end = architecture.weights;
  for (auto i = architecture.layers.size(); i-- > 0;) {
    const auto start = architecture.layers[i].first_weight;
    const auto capacity = starts.empty() ? std::min(mebibyte, architecture.weights / 2) : 25 * mebibyte;
    if (end - start >= capacity || (start == 0 && end > 0)) starts.push_back(end = start);
  }
  return starts;
}

Reducer::Reducer(Communicator& group, std::span<float> gradient, std::vector<std::size_t> starts)
    : group_(group), gradient_(gradient), starts_(std::move(starts)) {
  std::size_t largest = 0;
  for (std::size_t i = 0; i < starts_.size(); ++i) largest = std::max(largest, bucket(i).size_bytes());
  staging_ = group.allocate(largest);
  worker_ = std::thread([this] { work(); });
}

Reducer::~Reducer() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  worker_.join();
}

std::span<float> Reducer::bucket(std::size_t number) const {
  return gradient_.first(number == 0 ? gradient_.size() : starts_[number - 1]).subspan(starts_[number]);
}

Sketch Reducer::sketch_of_buckets() const {
  auto total = Sketch::zero();
  for (std::size_t i = 0; i < starts_.size(); ++i) total = total.plus(sketch_of(bucket(i)));
  return total;
}

void Reducer::run(Collective collective, std::span<float> values) {
  staging_->store(0, std::as_bytes(values));
  auto* memory = staging_->bytes().data();
  group_.run({{collective}, values.size()}, memory, memory);
  std::memcpy(values.data(), staging_->load(0, values.size_bytes()).data(), values.size_bytes());
}

void Reducer::broadcast(std::span<float> values) {
  while (!values.empty()) {
    const auto count = std::min(values.size(), staging_->bytes().size() / sizeof(float));
    run(Collective::broadcast, values.first(count));
    values = values.subspan(count);
  }
}

void Reducer::release(std::size_t first_ready) {
  const auto ready =
      static_cast<std::size_t>(std::ranges::count_if(starts_, [&](auto at) { return at >= first_ready; }));
  const std::scoped_lock lock(mutex_);
  if (std::exchange(released_, ready) != ready) changed_.notify_all();
}

std::vector<Transfer> Reducer::finish() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return failure_ || done_.size() == starts_.size(); });
  if (failure_) std::rethrow_exception(failure_);
  released_ = 0;
  return std::exchange(done_, {});
}

void Reducer::work() {
  std::unique_lock lock(mutex_);
  while (!failure_) {
    changed_.wait(lock, [&] { return is_closing_ || done_.size() < released_; });
    if (is_closing_) return;
    const auto values = bucket(done_.size());
    lock.unlock();
    Transfer transfer;
    std::exception_ptr failure;
    try {
      transfer.sent = sketch_of(values);
      run(Collective::allreduce, values);
      transfer.received = sketch_of(values);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    done_.push_back(std::move(transfer));
    changed_.notify_all();
  }
}

}  // namespace ddpdoctor
