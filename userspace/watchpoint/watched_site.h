// Which stacks belong to the function that --watch-site names, and how the watching went.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "model/symbolizer.h"
#include "probes/probe_engine.h"

namespace mlbpf {

class WatchedSite {
 public:
  WatchedSite(ProbeEngine& engine, Symbolizer& symbolizer)
      : engine_(engine), symbolizer_(symbolizer) {}

  // A thread is waiting for the answer, so no more frames are named than it takes.
  bool Owns(const std::vector<RawFrame>& stack);
  void NoteFailure(const absl::Status& status) { failure_.Update(status); }

  // At the end: why the report does not show what was asked for.
  absl::Status Check() const;
  // What the user should know beside that, or empty.
  std::string Remark() const;

 private:
  bool IsInFunction(const RawFrame& frame);

  ProbeEngine& engine_;
  Symbolizer& symbolizer_;
  absl::flat_hash_map<RawFrame, bool> frames_;
  bool has_matched_ = false;
  absl::Status failure_;
};

}  // namespace mlbpf
