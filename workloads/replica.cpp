#include "workloads/replica.h"

#include <cmath>

#include <fmt/format.h>

#include "system/network/frame.h"

namespace ddpdoctor {
namespace {

std::optional<double> if_finite(double value) { return std::isfinite(value) ? std::optional(value) : std::nullopt; }

// oneDNN shares out its work when a layer is made.
Network network_on_threads(const Training& training, const ImageShape& shape, int threads) {
  use_threads(threads);
  return {resnet(training.model, shape), training.batch_size};
}

}  // namespace

Replica::Replica(Communicator& group, const Training& training, int threads, Communicator::OnStep on_step)
    : rank_(group.rank()),
      ranks_(group.size()),
      peak_rate_(peak_learning_rate(training, ranks_)),
      planned_steps_(static_cast<int>(planned_steps(training, ranks_))),
      on_step_(std::move(on_step)),
      data_(load_dataset(training, ranks_)),
      sampler_(training, ranks_),
      network_(network_on_threads(training, data_.view.shape, threads)),
      velocity_(network_.weights().size()),
      reducer_(group, network_.gradient(), bucket_starts(network_.architecture())) {
  draw_weights(network_.architecture(), weight_seed(training, rank_), network_.weights());
}

RankRound Replica::perform(const Round& round) {
  RankRound result{.rank = rank_};
  std::uint32_t buffers = 0;  // which are equal only just after their broadcast
  switch (round.phase) {
    case Phase::start:
      begin("the broadcast of the weights");
      reducer_.broadcast(network_.weights());
      break;
    case Phase::steps:
      for (int i = 0; i < round.steps && step_ < planned_steps_; ++i) result.steps.push_back(take_step(result.audit));
      return result;
    case Phase::recompute:
      recompute();
      break;
    case Phase::evaluate:
      result.correct = evaluate();
      buffers = checksum_of(std::as_bytes(network_.statistics()));
      break;
  }
  result.checksum = checksum_of(std::as_bytes(network_.weights()), buffers);
  return result;
}

StepRecord Replica::take_step(std::optional<Audit>& audit) {
  activity_ = fmt::format("step {}", step_ + 1);
  show_life();
  const auto start = Clock::now();
  reducer_.broadcast(network_.statistics());
  StepRecord record{.wait = Clock::now() - start};
  load(sampler_.batch(step_, rank_));
  record.loss = if_finite(network_.forward(Pass::train));
  // DDP divides before it adds.
  network_.backward(1 / static_cast<float>(ranks_), [this](std::size_t first_ready) {
    reducer_.release(first_ready);
    show_life();
  });
  const auto backward_end = Clock::now();
  record.buckets = reducer_.finish();
  record.wait += Clock::now() - backward_end;
  descend(network_.weights(), velocity_.all().data(), network_.gradient().data(),
          learning_rate_at(peak_rate_, step_++, planned_steps_));
  record.compute = Clock::now() - start - record.wait;
  if (expected_) {
    audit = std::move(expected_->audit);
    audit->error = if_finite(distance(network_.gradient(), expected_->gradient.all().data()) / expected_->scale);
    expected_.reset();
  }
  return record;
}

void Replica::recompute() {
  constexpr double negligible = 1e-6;  // a gradient that has all but vanished is mostly rounding errors
  begin("the recomputation of every rank's gradient");
  auto& expected = expected_.emplace(network_.gradient().size());
  expected.scale = negligible;
  for (int i = 0; i < ranks_; ++i) {
    load(sampler_.batch(step_, (rank_ + i) % ranks_));
    network_.forward(Pass::recompute);
    network_.backward(1 / static_cast<float>(ranks_), [this](std::size_t /*first_ready*/) { show_life(); });
    add_to(expected.gradient.all(), network_.gradient().data());
    expected.scale += sketch_of(network_.gradient()).norm;
    if (i < Audit::witnesses) expected.audit.recomputed.push_back(reducer_.sketch_of_buckets());
  }
}

int Replica::evaluate() {
  begin("the test on held-out images");
  reducer_.broadcast(network_.statistics());
  int correct = 0;
  std::vector<std::uint32_t> images;
  for (int next = rank_; next < data_.view.held_out; images.clear()) {
    for (; next < data_.view.held_out && images.size() < network_.labels().size(); next += ranks_)
      images.push_back(static_cast<std::uint32_t>(data_.view.images + next));
    load(images);
    network_.forward(Pass::infer);
    correct += network_.count_correct(images.size());
    show_life();
  }
  return correct;
}

void Replica::load(std::span<const std::uint32_t> images) {
  const auto size = data_.view.shape.size();
  for (std::size_t i = 0; i < images.size(); ++i) {
    data_.copy_image(images[i], network_.images().subspan(i * size, size));
    network_.labels()[i] = data_.labels.at(images[i]);
  }
}

void Replica::begin(std::string activity) {
  activity_ = std::move(activity);
  last_shown_ = {};
  show_life();
}

void Replica::show_life() {
  if (since(last_shown_) < 200ms) return;
  last_shown_ = Clock::now();
  on_step_(activity_);
}

}  // namespace ddpdoctor
