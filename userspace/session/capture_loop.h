// Runs a capture until its processes have ended, its time is up, or the user stops it.
#pragma once

#include <functional>
#include <optional>

#include "absl/time/time.h"
#include "session/own_process.h"
#include "session/session.h"

namespace mlbpf {

// Adds processes to a session and removes them, as they come and go.
class Driver {
 public:
  virtual ~Driver() = default;

  // Deals with what has happened, without waiting. True if there is more already.
  virtual bool Advance() = 0;
  // About once a second.
  virtual void Tend() {}
  // Asked after each Advance. True, once, when something has happened that should not wait for the
  // next snapshot of the interval.
  virtual bool WantsSnapshot() { return false; }
  // The longest that the loop may sleep before it calls Advance again.
  virtual absl::Duration Patience() const { return absl::InfiniteDuration(); }
  // The loop also wakes while this is readable.
  virtual int wake_fd() const { return -1; }
  // On SIGHUP, where OwnProcess was told to catch it. It may change the schedule's interval.
  virtual void Reload() {}
  virtual bool Done() const = 0;
  // Just before the final snapshot.
  virtual void Stopping() {}
  // Ctrl-C reaches a command that mlbpf started too. This is how long it has to end by it.
  virtual absl::Duration Grace() const { return absl::ZeroDuration(); }
};

struct Schedule {
  std::optional<absl::Duration> interval;
  std::optional<absl::Duration> duration;
};

// `on_snapshot` gets the snapshots of the interval, of SIGUSR1 and of the driver. The result is the
// final one.
Snapshot RunCapture(const OwnProcess& self, Session& session, Driver& driver,
                    const Schedule& schedule, const std::function<void(Snapshot)>& on_snapshot);

}  // namespace mlbpf
