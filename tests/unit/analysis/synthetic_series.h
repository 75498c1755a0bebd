// Seeded series that look like a service's memory, in units of the noise's standard deviation.
#pragma once

#include <cmath>
#include <functional>
#include <numbers>
#include <random>

#include "analysis/trend.h"

namespace mlbpf {

using Shape = std::function<double(int sample)>;

// One sample a minute.
inline TrendFinding Judge(int samples, const Shape& shape, double least_change = 1e-3) {
  Series values;
  Series seconds;
  for (int i = 0; i < samples; ++i) {
    values.Add(shape(i));
    seconds.Add(60.0 * i);
  }
  return JudgeTrend(values, seconds, least_change);
}

class SyntheticSeries {
 public:
  static constexpr int kNoises = 4;
  static constexpr int kShapes = 5;

  // The seed also picks the kind of noise and the shape, so that consecutive seeds cover them all.
  SyntheticSeries(int seed, int samples) : random_(seed), seed_(seed), samples_(samples) {}

  // Rises by `leak` over the whole series, on top of the healthy shape.
  TrendFinding JudgeWithLeak(double leak) {
    const Shape healthy = HealthyShape();
    return Judge(samples_, [&](int i) { return healthy(i) + Noise() + leak * i / samples_; });
  }

 private:
  double Between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  double Normal() { return std::normal_distribution()(random_); }

  double Noise() {
    switch (seed_ % kNoises) {
      case 0:
        return Normal();
      case 1:  // Load that lingers from one minute to the next.
        return lingering_ = 0.7 * lingering_ + std::sqrt(1 - 0.7 * 0.7) * Normal();
      case 2:  // Requests in flight.
        return std::exponential_distribution()(random_);
      default:  // Rare bursts.
        return 0.5 * Normal() + (Between(0, 1) < 0.03 ? 5 : 0);
    }
  }

  Shape HealthyShape() {
    const double height = Between(5, 100);
    const double warm_up = Between(0.05, 0.33) * samples_;
    const double period = Between(4, 12);
    const double phase = Between(0, 1);
    switch (seed_ / kNoises % kShapes) {
      case 0:
        return [](int) { return 0; };
      case 1:
        return [=](int i) { return height * std::min(1.0, i / warm_up); };
      case 2:
        return [=](int i) { return height * (1 - std::exp(-5 * i / warm_up)); };
      case 3:
        return [=](int i) { return 6 * std::fmod(i / period + phase, 1); };
      default:
        return [=](int i) { return std::sin(2 * std::numbers::pi * (i / (3 * period) + phase)); };
    }
  }

  std::mt19937 random_;
  int seed_;
  int samples_;
  double lingering_ = 0;
};

}  // namespace mlbpf
