// Records in valgrind's two formats. Programs read both, so the wording of each line is fixed.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "memcheck/options.h"
#include "memcheck/records.h"

namespace mlbpf {

// Each line is made printable, and gets "==PID== " before it.
std::string LogLines(pid_t pid, const std::vector<std::string>& lines);
// "Command: ./tests --fast"
std::string CommandLine(const std::vector<std::string>& arguments);

// All that follows the preamble.
std::string RenderMemcheckText(const ProcessRecords& records, const MemcheckOptions& options);

// One document of protocol 4. It is headed by the last process, and has the errors of all.
std::string RenderMemcheckXml(std::span<const ProcessRecords* const> processes,
                              const std::vector<std::string>& preamble, absl::Duration elapsed,
                              const MemcheckOptions& options);

// The whole rule, from brace to brace.
std::string RuleText(const Record& record);

}  // namespace mlbpf
