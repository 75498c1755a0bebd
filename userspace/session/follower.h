// Follows processes that mlbpf did not start, and their descendants, without stopping them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "capture/lifecycle.h"
#include "session/capture_loop.h"
#include "session/selection.h"

namespace mlbpf {

// Says why `pid` cannot be attached to. It needs no privilege.
absl::Status CheckAttachable(pid_t pid);

// Whether it is mlbpf or its ELF reader.
bool IsMlbpfs(pid_t pid);

class Follower : public Driver {
 public:
  // The processes that exist already are being traced when it returns.
  static absl::StatusOr<std::unique_ptr<Follower>> Start(Session& session, Selection selection);

  bool Advance() override;
  void Tend() override;
  bool Done() const override;

  size_t count() const { return serials_.size(); }
  // No process has anything to probe, or a loader that could bring something.
  bool SeesNothing() const;
  // Called when a process that started later matches and is being traced.
  void OnMatch(std::function<void(pid_t)> call) { on_match_ = std::move(call); }

 private:
  Follower(Session& session, Selection selection, std::unique_ptr<Lifecycle> lifecycle)
      : session_(session), selection_(std::move(selection)), lifecycle_(std::move(lifecycle)) {}

  // `start` is the fork or exec with which its program began, if that was seen.
  absl::Status Adopt(pid_t pid, const ProcessChange* start = nullptr);
  void TryToAdopt(pid_t pid, bool matched, const ProcessChange* start = nullptr);
  void AwaitOwnCode();
  void AdoptMatches();
  void AdoptDescendants();
  absl::Status Restart(ProbedProcess& process, const ProcessChange* start);
  void Drop(pid_t pid, bool out_of_memory = false);
  void Handle(const ProcessChange& change);

  Session& session_;
  const Selection selection_;
  const std::unique_ptr<Lifecycle> lifecycle_;
  std::function<void(pid_t)> on_match_;
  std::map<pid_t, uint64_t> serials_;
  std::set<pid_t> refused_;
  // Children of vfork. Until they exec, their calls are their parents'.
  std::set<pid_t> borrowing_;
  bool has_matched_ = false;
};

}  // namespace mlbpf
