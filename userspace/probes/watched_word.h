// The watchpoint of `mlbpf watch`, and what each write to it stored.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "probes/probed_process.h"
#include "probes/watchpoint.h"

namespace mlbpf {

class WatchedWord {
 public:
  struct Stored {
    uint64_t value = 0;
    bool exact = false;  // It comes from the writer's registers, and not from memory afterwards.
  };

  // An empty condition lets every write through.
  static absl::StatusOr<std::unique_ptr<WatchedWord>> Start(ProbeMaps& maps,
                                                            const ProbedProcess& process,
                                                            uint64_t address, int size,
                                                            const std::string& condition);

  // Empty if the write is not one to report.
  std::optional<Stored> Judge(const RawWrite& write);
  void Stop() { watchpoint_.reset(); }

  int64_t writes() const { return static_cast<int64_t>(Shared(word_[0].writes)); }
  bool contended() const { return Shared(word_[0].contended); }
  bool is_signed() const { return word_[0].condition.count == 0 || word_[0].condition.sign != 0; }

 private:
  WatchedWord(ProbeMaps& maps, const ProbedProcess& process);

  ProbeMaps& maps_;
  const ProbedProcess& process_;
  MappedArray<abi::WatchedWord> word_;
  std::optional<Watchpoint> watchpoint_;
  std::map<std::pair<uint64_t, uint64_t>, abi::Store> stores_;
};

}  // namespace mlbpf
