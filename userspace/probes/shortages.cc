#include "probes/shortages.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"

namespace mlbpf {
namespace {

constexpr absl::Duration kShortageLasts = absl::Seconds(8);
constexpr int kSpareDescriptors = 24;

}  // namespace

// The cause is the end of the message. What comes before it names one of many files or processes.
bool Shortages::Note(const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return false;
  const std::string message(status.message());
  const size_t colon = message.rfind(": ");
  last_noted_[colon == message.npos ? message : message.substr(colon + 2)] = Uptime();
  return true;
}

std::vector<std::string> Shortages::Current() const {
  std::vector<std::string> causes;
  for (const auto& [cause, noted] : last_noted_) {
    if (Uptime() - noted < kShortageLasts) causes.push_back(cause);
  }
  return causes;
}

// Opening them to count them would take them from other threads. The highest are used last.
absl::Status CheckSpareDescriptors() {
  int missing = kSpareDescriptors;
  for (int fd = getdtablesize() - 1; fd >= 0 && missing > 0; --fd) {
    missing -= fcntl(fd, F_GETFD) < 0;
  }
  return missing == 0 ? absl::OkStatus() : ErrnoError("mlbpf has run out of descriptors", EMFILE);
}

}  // namespace mlbpf
