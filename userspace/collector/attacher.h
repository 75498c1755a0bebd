// Follows processes that mlbpf did not start, and their descendants, without stopping them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "collector/collector.h"
#include "collector/driver.h"
#include "probes/process_events.h"
#include "proc/selection.h"

namespace mlbpf {

class Attacher : public Driver {
 public:
  // The processes that exist already are being traced when it returns.
  static absl::StatusOr<std::unique_ptr<Attacher>> Start(Collector& collector, Selection selection);

  bool Advance() override;
  void OnTick() override;
  bool Done() const override;

  size_t count() const { return serials_.size(); }
  // No process has anything to probe, or a loader that could bring something.
  bool SeesNothing() const;
  // Called when a process that started later matches and is being traced.
  void OnMatch(std::function<void(pid_t)> call) { on_match_ = std::move(call); }

 private:
  Attacher(Collector& collector, Selection selection, std::unique_ptr<ProcessEvents> process_events)
      : collector_(collector),
        selection_(std::move(selection)),
        process_events_(std::move(process_events)) {}

  // `start` is the fork or exec with which its program began, if that was seen.
  absl::Status Adopt(pid_t pid, const ProcessChange* start = nullptr);
  void TryToAdopt(pid_t pid, bool matched, const ProcessChange* start = nullptr);
  void AwaitOwnCode();
  void AdoptMatches();
  void AdoptDescendants();
  absl::Status Restart(ProbedProcess& process, const ProcessChange* start);
  void Drop(pid_t pid, bool out_of_memory = false);
  void Handle(const ProcessChange& change);

  Collector& collector_;
  const Selection selection_;
  const std::unique_ptr<ProcessEvents> process_events_;
  std::function<void(pid_t)> on_match_;
  std::map<pid_t, uint64_t> serials_;
  std::set<pid_t> refused_;
  // Children of vfork. Until they exec, their calls are their parents'.
  std::set<pid_t> borrowing_;
  bool has_matched_ = false;
};

}  // namespace mlbpf
