#include "proc/activity.h"

#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <ctime>

namespace mlbpf {

std::optional<uint64_t> ReadCpuTime(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
    return std::nullopt;
  return static_cast<uint64_t>(used.tv_sec) * 1'000'000'000 + used.tv_nsec;
}

// Pids are given out in ascending order, until they wrap.
std::vector<pid_t> NewProcessFinder::Next() {
  constexpr int kCallsPerListing = 16;
  constexpr int kMostTried = 10'000;
  const pid_t before = newest_;
  std::sscanf(ReadFile("/proc/loadavg").value_or("").c_str(), "%*s %*s %*s %*s %d", &newest_);
  if (calls_++ % kCallsPerListing == 0 || before < 1 || newest_ < before ||
      newest_ - before > kMostTried) {
    return ListProcesses().value_or(std::vector<pid_t>());
  }
  std::vector<pid_t> pids;
  // The one that had just been given out may not have existed yet.
  for (pid_t pid = before; pid <= newest_; ++pid) {
    if (ReadCpuTime(pid)) pids.push_back(pid);
  }
  return pids;
}

absl::StatusOr<Footprint> ReadFootprint(const ProcessDir& thread) {
  ASSIGN_OR_RETURN(const std::string text, thread.Read("statm"));
  int64_t resident = 0;
  int64_t shared = 0;
  int64_t data = 0;
  // Thirteen digits of pages are more than an address space has.
  if (std::sscanf(text.c_str(), "%*d %13" SCNd64 " %13" SCNd64 " %*d %*d %13" SCNd64, &resident,
                  &shared, &data) != 3) {
    return absl::DataLossError("unexpected text in " + thread.Path("statm"));
  }
  return Footprint{(resident - shared) * getpagesize(), data * getpagesize()};
}

}  // namespace mlbpf
