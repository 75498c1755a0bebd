// Seconds that may be spent. They accrue up to a ceiling, and can be overdrawn.
#pragma once

#include <algorithm>

namespace mlbpf {

class TokenBucket {
 public:
  TokenBucket() = default;
  explicit TokenBucket(double seconds) : seconds_(seconds) {}

  double seconds() const { return seconds_; }
  bool is_overdrawn() const { return seconds_ < 0; }
  void Earn(double seconds, double ceiling) { seconds_ = std::min(seconds_ + seconds, ceiling); }
  void Spend(double seconds) { seconds_ -= seconds; }

 private:
  double seconds_ = 0;
};

}  // namespace mlbpf
