// Every stack of a capture, held once. Two ids that unwind alike give the same StackRef, so a
// stack's address identifies it from one snapshot to the next.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "capture/events.h"
#include "capture/object_file.h"
#include "model/namer.h"
#include "model/stack.h"

namespace mlbpf {

class StackBook {
 public:
  // Past `limit` stacks, a new one is as one whose frames never arrived.
  StackBook(FileCatalog& files, Namer& namer, size_t limit)
      : files_(files), namer_(namer), limit_(limit) {}

  void Add(StackId id, const RawStack& stack);
  // For an id that can no longer occur.
  void Forget(StackId id) { by_id_.erase(id); }
  // Empty and marked as cut if its frames never arrived. Its frames have no names before Name().
  StackRef Get(StackId id);
  // Where the traced function was called from.
  RawFrame Caller(StackId id) const;
  std::vector<RawFrame> Frames(StackId id) const;

  // Names the frames of all stacks that Get has given out. A frame never changes after that.
  void Name();

 private:
  struct KnownFrame {
    std::shared_ptr<Frame> frame;
    bool given_out = false;
  };
  struct KnownStack {
    std::vector<RawFrame> frames;
    StackRef stack;
    bool given_out = false;
  };

  KnownFrame& Intern(const RawFrame& frame);

  FileCatalog& files_;
  Namer& namer_;
  const size_t limit_;
  std::map<ModuleId, std::shared_ptr<const Module>> modules_;
  absl::flat_hash_map<RawFrame, KnownFrame> frames_;
  absl::flat_hash_map<std::pair<std::vector<RawFrame>, bool>, std::unique_ptr<KnownStack>> stacks_;
  absl::flat_hash_map<StackId, KnownStack*> by_id_;
  std::map<ModuleId, std::vector<Frame*>> unnamed_;
  const StackRef missing_ = std::make_shared<Stack>(Stack{.truncated = true});
};

}  // namespace mlbpf
