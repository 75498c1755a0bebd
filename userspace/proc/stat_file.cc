#include "proc/stat_file.h"

#include <unistd.h>

#include <csignal>
#include <ctime>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/fd.h"

namespace mlbpf {

uint64_t StatFile::StartNanos() const {
  return start_ticks * (1'000'000'000 / sysconf(_SC_CLK_TCK));
}

double StatFile::AgeSeconds() const {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(now)) -
         static_cast<double>(StartNanos()) / 1e9;
}

absl::StatusOr<StatFile> ReadStatFile(const ProcessDir& process) {
  ASSIGN_OR_RETURN(const std::string text, process.Read("stat"));
  // The second field is the command, which may hold spaces and brackets.
  const std::vector<std::string> fields = absl::StrSplit(text.substr(text.rfind(')') + 1), ' ');
  const auto read = [&](size_t number_in_manual, uint64_t* value) {
    return number_in_manual - 2 < fields.size() &&
           absl::SimpleAtoi(fields[number_in_manual - 2], value);
  };
  StatFile stat;
  uint64_t flags = 0;
  uint64_t pending_signals = 0;
  if (!read(9, &flags) || !read(22, &stat.start_ticks) || !read(26, &stat.code.start) ||
      !read(27, &stat.code.end) || !read(28, &stat.stack_start) || !read(31, &pending_signals)) {
    return absl::DataLossError("unexpected text in " + process.Path("stat"));
  }
  // The kernel's PF_EXITING and PF_SIGNALED.
  constexpr uint64_t kExiting = 0x4;
  constexpr uint64_t kSignaled = 0x400;
  stat.is_running = fields[1] == "R";
  stat.is_killed = (flags & kSignaled) || (pending_signals >> (SIGKILL - 1) & 1);
  stat.is_exiting = flags & kExiting;
  return stat;
}

absl::StatusOr<std::string> ReadBootId() {
  ASSIGN_OR_RETURN(const std::string text, ReadFile("/proc/sys/kernel/random/boot_id"));
  return std::string(absl::StripAsciiWhitespace(text));
}

}  // namespace mlbpf
