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

// This is long enough to tell a trend.
inline Report AttachUntilItGrows(const std::string& pid, const Command& options = {}) {
  return Attachment(Command{pid, "--interval", "500ms", "--duration", "7s"} + options).Wait();
}

inline std::string LargestPlaceOf(const Json& process) {
  const Json& parts = process["growth"]["parts"];
  return parts.empty() ? "" : parts[0]["place"];
}

}  // namespace mlbpf::test
