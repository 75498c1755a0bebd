// What the tests of Python, Go, Node and Java share.
#pragma once

#include <string>

#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf::test {

inline std::string RuntimeSource(const std::string& name) {
  return SourcePath("tests/programs/runtimes/" + name);
}

// A busy machine takes longer over the snapshots that a trend needs.
inline Report AttachUntil(const std::string& pid, const Command& options,
                          bool (*holds)(const Json& process)) {
  for (int seconds = 5;; seconds *= 2) {
    Report report = Attachment(Command{pid, "--interval", "400ms", "--duration",
                                       std::to_string(seconds) + "s"} +
                               options)
                        .Wait();
    if (holds(report.process()) || seconds >= 20) return report;
  }
}

inline Report AttachUntilItGrows(const std::string& pid, const Command& options = {}) {
  return AttachUntil(pid, options, [](const Json& process) { return process["growing"] == true; });
}

inline std::string LargestPlaceOf(const Json& process) {
  return process.value(Json::json_pointer("/growth/parts/0/place"), "");
}

}  // namespace mlbpf::test
