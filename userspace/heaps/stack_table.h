// Every stack of a trace, held once. Two ids that unwind alike give the same StackRef, so a
// stack's address identifies it from one snapshot to the next.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "heaps/background_symbolizer.h"
#include "probes/events.h"
#include "target/file_catalog.h"
#include "target/object_file.h"

namespace mlbpf {

class StackTable {
 public:
  // Past `limit` stacks, a new one is as one whose frames never arrived.
  StackTable(FileCatalog& files, BackgroundSymbolizer& symbolizer, size_t limit)
      : files_(files), symbolizer_(symbolizer), limit_(limit) {}

  void Add(StackId id, const RawStack& stack);
  // Gives what stands for a frame of an interpreter or a JIT in the stack that is added next.
  RawFrame RuntimeFrame(const std::string& runtime, const Location& location);
  // For an id that can no longer occur.
  void Forget(StackId id);
  // Empty and marked as cut if its frames never arrived. Its frames have no names before Name().
  StackRef Get(StackId id);
  // The same, from the first frame in a file of which `is_skipped` does not hold, if there is one.
  StackRef GetAbove(StackId id, absl::FunctionRef<bool(ObjectFile&)> is_skipped);
  // Where the traced function was called from.
  RawFrame Caller(StackId id) const;
  std::vector<RawFrame> Frames(StackId id) const;
  bool IsTruncated(StackId id) const;

  // Starts naming the frames of all stacks that Get has given out.
  void StartNaming();
  // The same, and waits as BackgroundSymbolizer::Collect does. A frame never changes once it is
  // named.
  void Name(absl::Duration timeout = absl::InfiniteDuration());
  // For files that are about to be closed, while their stacks may still be asked for.
  void StartNamingAllIn(const std::set<ModuleId>& modules);

  // Drops what can no longer occur and is not held elsewhere. No process can make another stack in
  // the `unused` modules. The result is those of them that no stack passes through any more.
  std::set<ModuleId> DropUnused(std::set<ModuleId> unused);

  // Drops the stacks that have not been added since the last call, and that pass through a module
  // which none of the programs from before that call has had. After each call, the probes must send
  // every stack again that they meet.
  void DropStale(const std::set<ModuleId>& modules_of_older_programs);

  size_t size() const { return stacks_.size(); }

 private:
  struct KnownFrame {
    std::shared_ptr<Frame> frame;
    bool given_out = false;
  };
  struct KnownStack {
    std::vector<RawFrame> frames;
    StackRef stack;
    bool given_out = false;
    int ids = 0;
    bool is_recent = true;  // It has been added since the last DropStale.
  };

  KnownFrame& Intern(const RawFrame& frame);
  void WantName(const RawFrame& raw, KnownFrame& frame);
  void DropUnheld(absl::FunctionRef<bool(const KnownStack&)> may_go);

  FileCatalog& files_;
  BackgroundSymbolizer& symbolizer_;
  const size_t limit_;
  std::map<ModuleId, std::shared_ptr<const Module>> modules_;
  absl::flat_hash_map<RawFrame, KnownFrame> frames_;
  absl::flat_hash_map<std::pair<std::vector<RawFrame>, bool>, std::unique_ptr<KnownStack>> stacks_;
  absl::flat_hash_map<StackId, KnownStack*> by_id_;
  std::map<ModuleId, std::vector<std::shared_ptr<Frame>>> unnamed_;
  bool has_unused_stacks_ = false;
  const StackRef missing_ = std::make_shared<Stack>(Stack{.truncated = true});
};

}  // namespace mlbpf
