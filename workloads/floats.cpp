#include "workloads/floats.h"

#include <algorithm>
#include <array>
#include <cmath>

// Declared here since omp.h is the compiler's own, and other tools that read this file lack it.
extern "C" void omp_set_num_threads(int count);

namespace ddpdoctor {
namespace {

constexpr std::size_t worth_threads = 1 << 16;

// A prime, so that no layer's rows line up with it: a classifier's gradient adds up to zero in each column.
constexpr std::size_t sign_period = 1021;
constexpr auto signs = [] {
  std::array<float, sign_period> table{};
  for (std::size_t i = 0; i < sign_period; ++i) table.at(i) = i * i % sign_period > sign_period / 2 ? 1 : -1;
  return table;
}();

template <class Body>
void for_each_index(std::size_t count, const Body body) {
#pragma omp parallel for simd firstprivate(body) if (parallel : count >= worth_threads)
  for (std::size_t i = 0; i < count; ++i) body(i);
}

}  // namespace

void use_threads(int count) { omp_set_num_threads(count); }

void add_to(std::span<float> sums, const float* more) {
  for_each_index(sums.size(), [more, out = sums.data()](std::size_t i) { out[i] += more[i]; });
}

void add_and_rectify(std::span<float> sums, const float* more) {
  for_each_index(sums.size(), [more, out = sums.data()](std::size_t i) {
    const float sum = out[i] + more[i];
    out[i] = sum < 0 ? 0 : sum;  // which keeps a NaN
  });
}

void keep_where_positive(std::span<float> gradient, const float* results) {
  for_each_index(gradient.size(), [results, out = gradient.data()](std::size_t i) {
    const float value = out[i];
    out[i] = results[i] > 0 ? value : 0;
  });
}

void descend(std::span<float> weights, float* velocity, const float* gradient, float learning_rate) {
  for_each_index(weights.size(), [=, out = weights.data()](std::size_t i) {
    velocity[i] = (Descent::momentum * velocity[i]) + (gradient[i] + (Descent::weight_decay * out[i]));
    out[i] -= learning_rate * velocity[i];
  });
}

Sketch sketch_of(std::span<const float> values) {
  Sketch sketch;
  double squares = 0;
  const float* sign = signs.data();
  for (std::size_t part = 0; part < Sketch::parts; ++part) {
    const auto end = values.size() * (part + 1) / Sketch::parts;
    double sum = 0;
    for (auto start = values.size() * part / Sketch::parts; start < end; start += sign_period) {
      const float* piece = values.data() + start;
      const auto length = std::min(sign_period, end - start);
#pragma omp simd reduction(+ : sum, squares)
      for (std::size_t i = 0; i < length; ++i) {
        const double value = sign[i] * piece[i];
        sum += value;
        squares += value * value;
      }
    }
    sketch.sums.push_back(sum);
  }
  sketch.norm = std::sqrt(squares);
  return std::isfinite(squares) ? sketch : Sketch{};
}

double distance(std::span<const float> a, const float* b) {
  double squares = 0;
  for (const double value : a) {
    const double difference = value - *b++;
    squares += difference * difference;
  }
  return std::sqrt(squares);
}

}  // namespace ddpdoctor
