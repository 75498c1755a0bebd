// Names an agent's snapshots and adds them to a history, each once.
#pragma once

#include <string>

#include "analysis/suppressions.h"
#include "codec/capture_file.h"
#include "outputs/name_flags.h"
#include "service/service_client.h"
#include "store/history_writer.h"
#include "symbolizer/names/board_symbolizer.h"

namespace mlbpf {

absl::StatusOr<CaptureContents> PullCapture(const ServiceClient& agent, const Origin& last);

class Importer {
 public:
  // It goes on behind the last snapshot that the history has from an agent.
  static absl::StatusOr<std::unique_ptr<Importer>> Open(const BoardFlags& board, Suppressions rules,
                                                        const std::string& history,
                                                        std::optional<int64_t> keep);

  // The history then has the agent's own numbers. It must be new.
  void KeepNumbers() { history_.KeepNumbers(); }

  // `saved` hears of each snapshot that was new, under its number in the history.
  using Listener = std::function<void(const Snapshot&, bool final)>;
  absl::Status Add(CaptureContents capture, const Listener& saved);
  const Origin& last() const { return last_; }

 private:
  Importer(const BoardFlags& board, Suppressions rules, HistoryWriter history);

  BoardSymbolizer symbolizer_;
  const Suppressions rules_;
  HistoryWriter history_;
  Origin last_;
};

}  // namespace mlbpf
