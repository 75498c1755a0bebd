#include "report/ci_reports.h"

#include "base/printable.h"

namespace mlbpf {

std::string PathBelow(const std::string& root, const std::string& path) {
  const std::string folder = root.ends_with('/') ? root : root + "/";
  return path.starts_with(folder) ? path.substr(folder.size()) : path;
}

std::string GapInCheck(const Process& process) {
  const Outcome outcome = OutcomeOf(process);
  // Every fork that runs a program leaves such an entry behind, and an exec loses nothing.
  const bool was_replaced = process.ended && !process.scanned && !process.is_inspected() &&
                            !process.trace_failed && !process.out_of_memory;
  if (outcome.check == Completeness::kComplete ||
      (outcome.check == Completeness::kPartial && was_replaced)) {
    return "";
  }
  return Printable(process.command + ": " + outcome.reason);
}

}  // namespace mlbpf
