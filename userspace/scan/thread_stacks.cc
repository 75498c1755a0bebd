#include "scan/thread_stacks.h"

#include <algorithm>
#include <cstring>

namespace mlbpf {
namespace {

// A copy of the bytes below the top of a stack.
class StackTop {
 public:
  StackTop(MemoryReader& memory, AddressRange stack, int word_size)
      : range_{stack.end - std::min(stack.size(), kDescriptorReach), stack.end}, word_(word_size) {
    // A failure shows again when the whole mapping is read as a root.
    memory
        .ForEachPiece(range_,
                      [&](uint64_t start, absl::Span<const uint8_t> piece) {
                        bytes_.resize(range_.size());
                        std::ranges::copy(piece, &bytes_[start - range_.start]);
                      })
        .IgnoreError();
  }

  // It starts with its own address twice.
  uint64_t Descriptor() const {
    constexpr uint64_t kAlignment = 64;
    uint64_t descriptor = 0;
    for (uint64_t at = range_.start; at < range_.start + bytes_.size(); at += kAlignment) {
      if (WordAt(at) == at && WordAt(at + 2 * word_) == at && WordAt(at + word_) != at) {
        descriptor = at;
      }
    }
    return descriptor;
  }

  // The descriptor has the stack's start, followed by its size. 0 if there is no such pair.
  uint64_t StackStart() const {
    constexpr uint64_t kPage = 4096;
    for (uint64_t at = range_.start; at < range_.start + bytes_.size(); at += word_) {
      const uint64_t start = WordAt(at);
      const uint64_t size = WordAt(at + word_);
      if (size >= kSmallestStack && size < range_.end && start == range_.end - size &&
          start % kPage == 0) {
        return start;
      }
    }
    return 0;
  }

 private:
  uint64_t WordAt(uint64_t address) const {
    const uint64_t offset = address - range_.start;
    uint64_t word = 0;
    if (offset + word_ <= bytes_.size()) std::memcpy(&word, &bytes_[offset], word_);
    return word;
  }

  const AddressRange range_;
  const uint64_t word_;
  std::vector<uint8_t> bytes_;  // Empty if none of them was ever written.
};

}  // namespace

uint64_t FindDescriptor(MemoryReader& memory, AddressRange range, int word_size) {
  return StackTop(memory, range, word_size).Descriptor();
}

std::vector<ThreadStack> SplitIntoStacks(MemoryReader& memory, AddressRange mapping,
                                         std::set<uint64_t> tops, int word_size) {
  std::vector<ThreadStack> stacks;
  tops.insert(mapping.end);
  tops.erase(tops.upper_bound(mapping.end), tops.end());
  while (!tops.empty() && *tops.rbegin() >= mapping.start + kSmallestStack) {
    const uint64_t end = tops.extract(std::prev(tops.end())).value();
    const StackTop top(memory, {mapping.start, end}, word_size);
    const uint64_t start = top.StackStart();
    if (start == 0) continue;
    stacks.push_back({{std::max(start, mapping.start), end}, top.Descriptor()});
    tops.erase(tops.upper_bound(start), tops.end());
    tops.insert(start);
  }
  return stacks;
}

ThreadFate ReadFate(MemoryReader& memory, uint64_t descriptor, uint64_t state_offset) {
  constexpr uint64_t kExiting = 0x10;
  constexpr uint64_t kTerminated = 0x20;
  if (state_offset == 0) return ThreadFate::kUnknown;
  const uint64_t state = memory.ReadWord(descriptor + state_offset, sizeof(int)).value_or(0);
  if (state & kTerminated) return ThreadFate::kReleased;
  return state & kExiting ? ThreadFate::kUnjoined : ThreadFate::kUnknown;
}

}  // namespace mlbpf
