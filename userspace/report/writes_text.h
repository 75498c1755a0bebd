// What `mlbpf watch` prints.
#pragma once

#include <string>

#include "model/watched_writes.h"

namespace mlbpf {

// "g_total (4 bytes at 0x4010) in billing (pid 7)"
std::string DescribeWord(const WatchedWrites& watched);

// At a stack's first write.
std::string RenderWriter(const WatchedWrites& watched, const WritingStack& writer,
                         bool every_frame);

// At the end: each writer in a line, with its repeats.
std::string RenderWrites(const WatchedWrites& watched);

// The number that the word's bits stand for.
int64_t SignedValue(const WatchedWrites& watched, uint64_t bits);

}  // namespace mlbpf
