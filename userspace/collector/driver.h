// A driver decides which processes a collector traces. The Runner's loop calls it.
#pragma once

#include "absl/time/time.h"

namespace mlbpf {

class Driver {
 public:
  virtual ~Driver() = default;

  // Deals with what has happened, without waiting. True if there is more already.
  virtual bool Advance() = 0;
  // About once a second.
  virtual void OnTick() {}
  // Asked after each Advance. True, once, when something has happened that should not wait for the
  // next snapshot of the interval.
  virtual bool WantsSnapshot() { return false; }
  // The longest that the loop may sleep before it calls Advance again.
  virtual absl::Duration PollTimeout() const { return absl::InfiniteDuration(); }
  virtual bool Done() const = 0;
  // Just before the final snapshot.
  virtual void Stopping() {}
  // Ctrl-C reaches a command that mlbpf started too. This is how long it has to end by it.
  virtual absl::Duration Grace() const { return absl::ZeroDuration(); }
};

}  // namespace mlbpf
