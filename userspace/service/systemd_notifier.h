// Tells systemd how the service is. Without systemd it does nothing.
#pragma once

#include <cstdint>
#include <string>

#include "absl/time/time.h"

namespace mlbpf {

class SystemdNotifier {
 public:
  SystemdNotifier();

  void Ready();
  // Until the next Ready.
  void Reloading();
  void Stopping();
  // The line that `systemctl status` shows. It must be printable.
  void Describe(const std::string& line);

  // Feeds the watchdog. It may be called at any rate, but at least once in each period().
  void Alive();
  absl::Duration period() const { return period_; }

 private:
  absl::Duration period_ = absl::InfiniteDuration();
  uint64_t fed_ns_ = 0;
};

}  // namespace mlbpf
