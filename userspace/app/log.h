// Where mlbpf's own messages go: standard error, the journal behind it, or syslog.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/log_entry.h"

namespace mlbpf {

enum class LogTarget { kStandardError, kJournal, kSyslog };

// The journal if standard error leads to it. JOURNAL_STREAM alone may be inherited from afar.
LogTarget TargetOfStandardError();
// For the whole process. It is kStandardError until then.
void SetLogTarget(LogTarget target);

// Each line is made printable and cut to a length that no reader of logs would split.
void Log(Priority priority, const std::vector<std::string>& lines);
void Log(const LogEntry& item);

}  // namespace mlbpf
