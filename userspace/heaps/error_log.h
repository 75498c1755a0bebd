// The wrong releases and overflows of one program, with repeats from the same stacks counted
// together.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "heaps/stack_table.h"
#include "model/memory_error.h"
#include "probes/events.h"

namespace mlbpf {

class ErrorLog {
 public:
  static constexpr size_t kMaxFindings = 1000;

  explicit ErrorLog(StackTable& stacks) : stacks_(stacks) {}

  // The finding if it is a new one. It is valid until the next call.
  const MemoryError* Add(const BadRelease& release, const std::string& heap, bool uncertain);
  // A block counts once, however often it is found, and all blocks of a site go together.
  const MemoryError* Add(const Overflow& overflow, bool uncertain);

  const std::vector<MemoryError>& findings() const { return findings_; }
  // Errors that would have been new findings past the limit.
  int64_t left_out() const { return left_out_; }

 private:
  using Key = std::tuple<MemoryErrorKind, HeapId, StackRef, StackRef, StackRef>;
  struct Overflowed {
    uint64_t born_ns = 0;
    Key key;
  };

  const MemoryError* Count(const Key& key, MemoryError finding);

  StackTable& stacks_;
  std::vector<MemoryError> findings_;
  std::map<Key, size_t> positions_;
  std::map<uint64_t, Overflowed> overflowed_;  // By address.
  const StackRef unseen_ = std::make_shared<Stack>();
  int64_t left_out_ = 0;
};

}  // namespace mlbpf
