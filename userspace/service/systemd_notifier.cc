#include "service/systemd_notifier.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/fd.h"

namespace mlbpf {
namespace {

std::string VariableOrEmpty(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// libsystemd cannot be linked statically, and its protocol is one datagram.
void NotifySystemd(const std::string& message) {
  const std::string path = VariableOrEmpty("NOTIFY_SOCKET");
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), message.data(), message.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + path.size());
}

}  // namespace

SystemdNotifier::SystemdNotifier() {
  // Two periods may pass between feeds, which is the half that systemd advises.
  const std::string watched = VariableOrEmpty("WATCHDOG_PID");
  if (uint64_t limit_us = 0; (watched.empty() || watched == absl::StrCat(getpid())) &&
                             absl::SimpleAtoi(VariableOrEmpty("WATCHDOG_USEC"), &limit_us) &&
                             limit_us > 0) {
    period_ = absl::Microseconds(limit_us) / 4;
  }
}

void SystemdNotifier::Ready() { NotifySystemd("READY=1"); }

void SystemdNotifier::Reloading() {
  NotifySystemd(absl::StrCat("RELOADING=1\nMONOTONIC_USEC=", MonotonicNanos() / 1000));
}

void SystemdNotifier::Stopping() { NotifySystemd("STOPPING=1"); }

void SystemdNotifier::Describe(const std::string& line) { NotifySystemd("STATUS=" + line); }

void SystemdNotifier::Alive() {
  const uint64_t now = MonotonicNanos();
  if (absl::Nanoseconds(now - fed_ns_) < period_) return;
  fed_ns_ = now;
  NotifySystemd("WATCHDOG=1");
}

}  // namespace mlbpf
