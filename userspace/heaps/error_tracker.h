// Decides which of one program's wrong releases and overflows are findings, and which are
// uncertain.
#pragma once

#include "heaps/error_log.h"
#include "heaps/heap.h"
#include "model/memory_error.h"
#include "probes/events.h"

namespace mlbpf {

class ErrorTracker {
 public:
  explicit ErrorTracker(const HeapContext& context) : context_(context), log_(context.stacks) {}

  // From now on errors are left out unless they are certain.
  void WantCertainty() { wants_certainty_ = true; }

  // These give the finding if it is a new one. It is valid until the next call.
  const MemoryError* Add(const BadRelease& release, bool has_threads);
  const MemoryError* Add(const Overflow& overflow);

  const ErrorLog& log() const { return log_; }

 private:
  const HeapContext& context_;
  ErrorLog log_;
  bool wants_certainty_ = false;
};

}  // namespace mlbpf
