#include "service/systemd_notifier.h"

#include <systemd/sd-daemon.h>

#include "absl/strings/str_cat.h"
#include "base/clock.h"

namespace mlbpf {

SystemdNotifier::SystemdNotifier() {
  // Two periods may pass between feeds, which is the half that systemd advises.
  if (uint64_t limit_us = 0; sd_watchdog_enabled(0, &limit_us) > 0) {
    period_ = absl::Microseconds(limit_us) / 4;
  }
}

void SystemdNotifier::Ready() { sd_notify(0, "READY=1"); }

void SystemdNotifier::Reloading() {
  sd_notify(0, absl::StrCat("RELOADING=1\nMONOTONIC_USEC=", MonotonicNanos() / 1000).c_str());
}

void SystemdNotifier::Stopping() { sd_notify(0, "STOPPING=1"); }

void SystemdNotifier::Describe(const std::string& line) {
  sd_notify(0, ("STATUS=" + line).c_str());
}

void SystemdNotifier::Alive() {
  const uint64_t now = MonotonicNanos();
  if (absl::Nanoseconds(now - fed_ns_) < period_) return;
  fed_ns_ = now;
  sd_notify(0, "WATCHDOG=1");
}

}  // namespace mlbpf
