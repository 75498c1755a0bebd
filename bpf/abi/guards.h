// The bytes behind a block, by which an overflow is told.
#pragma once

#include "bpf/abi/records.h"

ABI_BEGIN

enum { kGuardWords = 3, kGuardBytes = 8 * kGuardWords, kSaneHeader = 32 | 1 };

union SpareBytes {
  __u8 bytes[kGuardBytes];
  __u64 words[kGuardWords];
};

// What lay behind a block when it was made. All zero: nothing is known.
struct Guard {
  union SpareBytes spare;
  __u32 spare_size;  // From the requested size to the usable one.
  __u8 count;        // How many of the spare bytes are kept, and must not change.
  __u8 has_header;   // The next chunk's follows the spare bytes.
  __u16 unzeroed;    // If malloc had yet to zero some spare bytes, a hash of what they were before.
};

// The value of the block maps where overflows are checked.
struct GuardedBlock {
  struct Block block;
  struct Guard guard;
};
ABI_SIZE(GuardedBlock, 64);

// What lies behind a block now. A part that cannot be read is given as intact.
struct Tail {
  union SpareBytes spare;
  __u64 header;
};

// The header behind a chunk in use says so, is not that of a mapping, and holds a size. A
// fencepost is only two words long, and a heap that is being closed shows none for a moment.
static inline bool is_sane_header(__u64 header, __u32 word_size) {
  return (header & (word_size == 8 ? 11 : 3)) == 1 && header < 1ULL << 40;
}

static inline bool is_intact(const struct Guard* guard, const struct Tail* tail, __u32 word_size) {
  return guard->spare.words[0] == tail->spare.words[0] &&
         guard->spare.words[1] == tail->spare.words[1] &&
         guard->spare.words[2] == tail->spare.words[2] && is_sane_header(tail->header, word_size);
}

static inline __u16 hash_spare(const union SpareBytes* spare) {
  const __u64 odd = 0x9e3779b97f4a7c15ULL;
  return ((spare->words[0] * odd + spare->words[1]) * odd + spare->words[2]) * odd >> 48 | 1;
}

// A scan can catch a thread between the probe that recorded its block and malloc's last store.
static inline bool is_still_unzeroed(const struct Guard* guard, const struct Tail* tail,
                                     __u32 word_size) {
  return guard->unzeroed == hash_spare(&tail->spare) && is_sane_header(tail->header, word_size);
}

ABI_END
