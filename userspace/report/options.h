#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "model/stack.h"

namespace mlbpf {

enum class SortOrder { kSize, kCount };

inline constexpr size_t kReportColumns = 160;

struct ReportOptions {
  std::optional<size_t> top;  // Sites in each list of the text. The JSON is never cut.
  SortOrder sort = SortOrder::kSize;
  bool all = false;          // List reachable and suppressed sites too, and every frame.
  bool show_allocs = false;  // List single blocks, where the snapshot has them.
  bool layout = false;       // Show how every heap lies in memory.
  bool possible = false;     // List the possibly lost sites, as for a gate that fails on them.
  std::string source;        // The history that holds the snapshot, for the next command to type.
  std::string source_flags;  // What that command needs beside it, each flag led by a space.

  size_t columns = kReportColumns;  // Names are shortened to fit, unless `all`.
  // Gives the code at a location, or an empty text. If it is null, no code is shown.
  std::function<std::string(const Frame&, const Location&)> source_line;

  size_t sites_shown() const { return top.value_or(all ? SIZE_MAX : 10); }
};

}  // namespace mlbpf
