// Single blocks and the verdicts on them. A handle or descriptor is a block whose size is its
// weight.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "model/stack.h"

namespace mlbpf {

// A position in Process::sites.
enum class SiteId : uint32_t {};
// A block that the size filter hides. It still holds pointers, so a scan must see it.
inline constexpr SiteId kHiddenSite{UINT32_MAX};

enum class Verdict : uint8_t {
  kDefinitelyLost,
  kIndirectlyLost,
  kPossiblyLost,
  kReachable,
  kUnjudged,  // No scan saw it.
};

// Signed, because a diff has the same shape as a snapshot.
struct Amount {
  int64_t blocks = 0;
  int64_t bytes = 0;

  Amount& operator+=(const Amount& other) {
    blocks += other.blocks;
    bytes += other.bytes;
    return *this;
  }
  bool operator==(const Amount&) const = default;
};

inline void AddTimes(Amount& sum, const Amount& amount, int sign) {
  sum += {sign * amount.blocks, sign * amount.bytes};
}

struct Verdicts {
  std::array<Amount, 4> amounts;  // By Verdict; kUnjudged has none.

  Amount& operator[](Verdict verdict) { return amounts[static_cast<int>(verdict)]; }
  const Amount& operator[](Verdict verdict) const { return amounts[static_cast<int>(verdict)]; }
  bool operator==(const Verdicts&) const = default;
};

struct Block {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t born_ns = 0;  // On the clock of Snapshot::monotonic_ns.
  SiteId site{};
  uint32_t thread : 23 = 0;  // Linux has at most 2^22 ids.
  // It could be an array from new[] that has no elements. Only a scan needs this, so it is not
  // stored.
  uint32_t may_be_empty_array : 1 = false;
  Verdict verdict : 8 = Verdict::kUnjudged;
};
static_assert(sizeof(Block) == 32, "there may be ten million of these");

inline bool IsLost(const Block& block) {
  return block.verdict == Verdict::kDefinitelyLost || block.verdict == Verdict::kIndirectlyLost;
}

struct FreedBlock {
  Block block;
  uint64_t freed_ns = 0;
  StackRef free_stack;
};

// Definitely and indirectly, whatever a rule says. T is a Site or a BlockGroup.
template <typename T>
Amount LossesIn(const T& blocks) {
  Amount lost = blocks.verdicts.value_or(Verdicts())[Verdict::kDefinitelyLost];
  return lost += blocks.verdicts.value_or(Verdicts())[Verdict::kIndirectlyLost];
}

}  // namespace mlbpf
