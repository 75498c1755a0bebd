#include "service/recent_snapshots.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "analysis/summary.h"
#include "base/clock.h"
#include "base/status.h"
#include "model/snapshot.h"
#include "proc/stat_file.h"
#include "store/history_reader.h"

namespace mlbpf {

void ReadRecentSnapshots(const std::string& path, absl::FunctionRef<void(Snapshot)> visit) {
  constexpr int64_t kMostSnapshots = 256;
  // Visiting a snapshot takes about as long again as loading it.
  constexpr absl::Duration kTimeForLoading = absl::Seconds(1);
  absl::StatusOr<HistoryReader> reader = HistoryReader::Open(path);
  if (!reader.ok()) return;
  const std::vector<SnapshotSummary> all = reader->List().value_or(std::vector<SnapshotSummary>());
  const std::string boot_id = ReadBootId().value_or("");
  if (all.empty() || boot_id.empty()) return;
  const auto load = [&](const SnapshotSummary& listed) {
    return reader->Load(listed.number, /*with_blocks=*/false).value_or(Snapshot());
  };

  if (load(all.back()).boot_id != boot_id) return;
  // The first load has also decoded the stacks, which the others share.
  const absl::Duration start = Uptime();
  load(all.back());
  const int64_t count =
      std::clamp<int64_t>(kTimeForLoading / (Uptime() - start), 1, kMostSnapshots);
  uint64_t last_ns = 0;
  for (const SnapshotSummary& listed : std::span(all).last(std::min<size_t>(count, all.size()))) {
    Snapshot snapshot = load(listed);
    if (snapshot.boot_id != boot_id || !snapshot.of_whole_machine ||
        snapshot.monotonic_ns <= last_ns)
      continue;
    last_ns = snapshot.monotonic_ns;
    visit(std::move(snapshot));
  }
}

}  // namespace mlbpf
