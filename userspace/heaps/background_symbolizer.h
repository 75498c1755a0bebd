// Gives frames their names on other threads, so that a slow debug file holds up nothing else.
//
// Only the thread that owns this writes the names into the frames, in Collect.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/waiter.h"
#include "model/snapshot.h"
#include "probes/shortages.h"
#include "target/object_file.h"

namespace mlbpf {

using Warn = std::function<void(const std::string& message)>;

class BackgroundSymbolizer {
 public:
  BackgroundSymbolizer(Symbolizer& symbolizer, Shortages& shortages, Warn warn, Waiter waiter,
                       size_t most_threads)
      : symbolizer_(symbolizer),
        shortages_(shortages),
        warn_(std::move(warn)),
        waiter_(std::move(waiter)),
        workers_(/*at_once=*/1, most_threads) {}

  // The file may be closed as soon as this returns.
  void Start(const ObjectFile& file, std::vector<std::shared_ptr<Frame>> frames);
  // Has the symbolizer let go of the file, once its frames are named.
  void Release(const FileIdentity& file) { to_release_.insert(file); }
  // Takes the names that have come. It waits for each file until `timeout` after its Start.
  void Collect(absl::Duration timeout);

  // Names may yet be written into such a stack, so no other thread may be given it.
  bool IsUnfinished(const Stack& stack) const;
  // Replaces each of them with a copy.
  void CopyUnfinishedStacks(Process& process) const;

 private:
  using Names = absl::StatusOr<std::vector<std::vector<Location>>>;
  struct Job {
    FileIdentity identity;
    OpenModule module;
    std::function<bool()> is_unchanged;
    std::vector<std::shared_ptr<Frame>> frames;
    absl::Duration started;
    std::future<Names> names;
    bool is_late = false;
  };

  void Submit(Job& job);
  bool IsBusyWith(const FileIdentity& file) const;
  // False if the job must be tried again.
  bool Finish(Job& job);

  Symbolizer& symbolizer_;
  Shortages& shortages_;
  const Warn warn_;
  const Waiter waiter_;
  std::list<Job> jobs_;
  absl::flat_hash_set<const Frame*> unfinished_;
  std::set<FileIdentity> failed_;  // Each is told once.
  std::set<FileIdentity> to_release_;
  // The symbolizer knows a file that was touched by its new identity.
  std::map<FileIdentity, std::set<FileIdentity>> later_identities_;
  WorkerPool workers_;
};

}  // namespace mlbpf
