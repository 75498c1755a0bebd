// Who made each of a program's threads, to name those that have ended and were never joined.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "capture/events.h"
#include "model/snapshot.h"
#include "session/stack_book.h"
#include "session/thread_stacks.h"

namespace mlbpf {

class ThreadLedger {
 public:
  // For a call of pthread_create.
  void Apply(const FinishedCall& call, int word_size);

  // Gives the process a site for each maker of these, and adds their stacks to `blocks`.
  void AddSites(const std::vector<ThreadStack>& unjoined, StackBook& stacks, Process& process,
                std::vector<Block>& blocks) const;

 private:
  struct Creation {
    StackId stack{};
    uint64_t time_ns = 0;
    uint32_t thread = 0;
  };

  absl::flat_hash_map<uint64_t, Creation> creations_;  // By descriptor, which glibc uses again.
};

}  // namespace mlbpf
