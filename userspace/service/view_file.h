// The web view as one file, with every answer in it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "service/view_points.h"

namespace mlbpf {

using SnapshotLoader = std::function<absl::StatusOr<Snapshot>(int64_t number, bool with_blocks)>;

struct ViewFileOptions {
  bool opens_last_process = false;
  std::optional<std::pair<int64_t, int64_t>> range;  // Two snapshots whose diff it must hold.
};

// For the last of `snapshots`.
absl::StatusOr<std::string> RenderViewFile(Summaries snapshots, const SnapshotLoader& load,
                                           const ViewFileOptions& options);

// The page, which has its script and style in it. The build makes it from userspace/web.
extern const char kWebPage[];

}  // namespace mlbpf
