#include "session/capture_loop.h"

#include <poll.h>

#include <algorithm>

#include "base/clock.h"

namespace mlbpf {
namespace {

constexpr absl::Duration kTendEvery = absl::Seconds(1);

}  // namespace

Snapshot RunCapture(const OwnProcess& self, Session& session, Driver& driver,
                    const Schedule& schedule, const std::function<void(Snapshot)>& on_snapshot) {
  const auto scheduled = [&] { return schedule.interval.value_or(absl::InfiniteDuration()); };
  absl::Duration interval = scheduled();
  absl::Duration end = Uptime() + schedule.duration.value_or(absl::InfiniteDuration());
  absl::Duration next_snapshot = Uptime() + interval;
  absl::Duration next_tending = Uptime() + kTendEvery;
  while (true) {
    const std::set<int> signals = self.TakeSignals();
    if (signals.contains(SIGINT) || signals.contains(SIGTERM)) {
      end = std::min(end, Uptime() + driver.Grace());
    }
    if (signals.contains(SIGHUP)) driver.Reload();
    if (interval != scheduled()) next_snapshot = Uptime() + (interval = scheduled());
    session.HandleEvents();
    const bool busy = driver.Advance();
    if (driver.Done() || Uptime() >= end) {
      driver.Stopping();
      return session.Finish();
    }

    const bool wanted =
        driver.WantsSnapshot() || session.TakeNewLoss() || signals.contains(SIGUSR1);
    if (const absl::Duration start = Uptime(); start >= next_snapshot || wanted) {
      on_snapshot(session.TakeSnapshot(/*with_blocks=*/false,
                                       wanted ? absl::InfiniteDuration() : interval));
      if (start >= next_snapshot) next_snapshot += interval;
      // Snapshots that take most of their interval must leave time for the processes.
      const absl::Duration took = Uptime() - start;
      const absl::Duration pause =
          took > interval / 2 ? std::min(interval, took) : absl::ZeroDuration();
      next_snapshot = std::max(next_snapshot, Uptime() + pause);
    } else if (start >= next_tending) {
      session.Tend();
      driver.Tend();
      next_tending = start + kTendEvery;
    } else if (!busy && !session.HasChanges()) {
      pollfd sources[] = {
          {self.signal_fd(), POLLIN}, {session.event_fd(), POLLIN}, {driver.wake_fd(), POLLIN}};
      const absl::Duration wake =
          std::min({end, next_snapshot, next_tending, start + driver.Patience()});
      const timespec wait = absl::ToTimespec(std::max(wake - start, absl::ZeroDuration()));
      ppoll(sources, std::size(sources), &wait, nullptr);
    }
  }
}

}  // namespace mlbpf
