// One message for a log.
#pragma once

#include <string>

namespace mlbpf {

// The values are syslog's.
enum class Priority { kCritical = 2, kError = 3, kWarning = 4, kNotice = 5, kInfo = 6 };

// The first line stands by itself. No line break in the text comes from a target.
struct LogEntry {
  Priority priority{};
  std::string text;
};

}  // namespace mlbpf
