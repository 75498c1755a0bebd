// The wrong releases and overflows of one program, with repeats from the same stacks counted
// together.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "capture/events.h"
#include "model/finding.h"
#include "session/stack_book.h"

namespace mlbpf {

class ErrorLog {
 public:
  static constexpr size_t kMaxFindings = 1000;

  explicit ErrorLog(StackBook& stacks) : stacks_(stacks) {}

  // The finding if it is a new one. It is valid until the next call.
  const Finding* Add(const BadRelease& release, const std::string& heap, bool uncertain);
  // A block counts once, however often it is found, and all blocks of a site go together.
  const Finding* Add(const Overflow& overflow, bool uncertain);

  const std::vector<Finding>& findings() const { return findings_; }
  // Errors that would have been new findings past the limit.
  int64_t left_out() const { return left_out_; }

 private:
  using Key = std::tuple<FindingKind, HeapId, StackRef, StackRef, StackRef>;
  struct Overflowed {
    uint64_t born_ns = 0;
    Key key;
  };

  const Finding* Count(const Key& key, Finding finding);

  StackBook& stacks_;
  std::vector<Finding> findings_;
  std::map<Key, size_t> positions_;
  std::map<uint64_t, Overflowed> overflowed_;  // By address.
  const StackRef unseen_ = std::make_shared<Stack>();
  int64_t left_out_ = 0;
};

}  // namespace mlbpf
