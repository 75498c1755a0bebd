#include "app/log.h"

#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/printable.h"

namespace mlbpf {
namespace {

// The journal splits a line at 48 KiB, and reads a priority at the start of each part.
constexpr size_t kLongestLogLine = 2000;

LogTarget log_target = LogTarget::kStandardError;

// The middle goes, because the file and line follow a function's name.
std::string LogLine(std::string_view line) {
  if (line.size() <= kLongestLogLine) return Printable(line);
  return Printable(line.substr(0, kLongestLogLine / 2)) + " [...] " +
         Printable(line.substr(line.size() - kLongestLogLine / 2));
}

}  // namespace

LogTarget TargetOfStandardError() {
  const char* journal = std::getenv("JOURNAL_STREAM");
  struct stat stream;
  const bool same = journal != nullptr && fstat(STDERR_FILENO, &stream) == 0 &&
                    absl::StrCat(stream.st_dev, ":", stream.st_ino) == journal;
  return same ? LogTarget::kJournal : LogTarget::kStandardError;
}

void SetLogTarget(LogTarget target) {
  log_target = target;
  if (target == LogTarget::kSyslog) openlog("mlbpf", LOG_PID, LOG_DAEMON);
}

void Log(Priority priority, const std::vector<std::string>& lines) {
  const int level = static_cast<int>(priority);
  std::string text;
  for (const std::string& line : lines) {
    if (log_target == LogTarget::kSyslog) {
      syslog(level, "%s", LogLine(line).c_str());
    } else if (log_target == LogTarget::kJournal) {
      absl::StrAppend(&text, "<", level, ">", LogLine(line), "\n");
    } else {
      absl::StrAppend(&text, text.empty() ? "mlbpf: " : "", LogLine(line), "\n");
    }
  }
  WriteAll(STDERR_FILENO, text).IgnoreError();
}

void Log(const LogEntry& item) {
  Log(item.priority, absl::StrSplit(item.text, '\n', absl::SkipEmpty()));
}

}  // namespace mlbpf
