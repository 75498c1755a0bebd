#pragma once

#include <cstddef>
#include <string>

namespace mlbpf {

enum class SortOrder { kSize, kCount };

struct ReportOptions {
  size_t top = 10;  // Sites in each list of the text. The JSON is never cut.
  SortOrder sort = SortOrder::kSize;
  bool all = false;          // List reachable and suppressed sites too, and every frame.
  bool show_allocs = false;  // List single blocks, where the snapshot has them.
  std::string source;        // The history that holds the snapshot, for the next command to type.
};

}  // namespace mlbpf
