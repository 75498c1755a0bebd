// Gives the live blocks of a process their verdicts, without stopping it or writing to it.
//
//   ASSIGN_OR_RETURN(auto scanner, LeakScanner::Create());
//   scanner->Judge({.pid = pid, .thread = pid, .drain = ...}, blocks, process);
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analysis/memory_pass.h"
#include "base/address_range.h"
#include "base/status.h"
#include "model/snapshot.h"
#include "model/thread_state.h"
#include "session/idle_frames.h"
#include "session/thread_stacks.h"

namespace mlbpf {

class ThreadReader;

struct ScanRequest {
  pid_t pid = 0;
  // A live thread, whose /proc shows the memory. Under `exiting` it is held at its exit stop.
  pid_t thread = 0;
  int word_size = 8;
  // False after a late attach, a fork or a dropped event: untracked heap is then a root.
  bool every_block_known = false;
  // Nothing runs any more, so one pass is enough.
  bool exiting = false;
  // The threads that exit_group or a fatal signal killed, as they were at their exit stops. The
  // stack of a thread that is neither here nor alive counts as dead.
  std::vector<ThreadState> killed_threads;
  // What the allocator mapped for itself, in any order. Its part of the brk heap belongs here too.
  std::vector<AddressRange> allocator_memory;
  // The writable segments of glibc, which hold its main arena.
  std::vector<AddressRange> glibc_data;
  // Blocks that the allocator's library made for itself.
  std::vector<SiteId> allocator_sites;
  std::vector<HeldBy> held_by;  // By site.
  bool has_jemalloc = false;
  bool uses_timers = false;
  bool hides_sites = false;  // A size filter leaves some blocks without their sites.
  // Where the descriptor of one of glibc's threads has its state, or 0.
  uint64_t thread_state_offset = 0;
  // Only under `exiting`.
  std::function<IdleFrames(const ThreadState&, MemoryReader&)> find_idle_frames;
  // The malloc heap's live blocks as they are now, by address. A block stayed allocated if its
  // address and born_ns are the same. Those that the first pass found reachable may be left out.
  // Not called under `exiting`.
  std::function<absl::StatusOr<std::vector<Block>>()> drain;
  // Asked often. An error ends the scan.
  std::function<absl::Status()> may_go_on = absl::OkStatus;
  // Called before the fifth pass, if there is one. May be null.
  std::function<void()> after_watched_passes;
  // "g_cache+8 in /usr/bin/billing", or empty. May be null.
  std::function<std::string(uint64_t address)> name_global;
  // Find a chain of pointers to each reachable site.
  bool explain = false;
  // Bytes read in the current pass. May be null.
  std::function<void(uint64_t done, uint64_t total)> progress;
  // The program can ask for a block's usable size, so it may keep pointers past the requested one.
  bool uses_spare_bytes = false;
  // Swapped pages may be read back in, as they always are under `exiting`.
  bool read_swap = false;
};

class LeakScanner {
 public:
  static absl::StatusOr<std::unique_ptr<LeakScanner>> Create();
  ~LeakScanner();

  absl::StatusOr<std::vector<ThreadState>> ReadThreads(pid_t pid, pid_t only_thread = 0);

  // `blocks` are the malloc heap's, by address. Sets their verdicts; the verdicts, owned losses and
  // chains of the sites; and Process::scanned. A scan that proves nothing sets only scan_note and
  // scan_failed.
  // The result is the threads that have ended and were not joined.
  std::vector<ThreadStack> Judge(const ScanRequest& request, std::vector<Block>& blocks,
                                 Process& process);

 private:
  explicit LeakScanner(std::unique_ptr<ThreadReader> threads);

  std::unique_ptr<ThreadReader> threads_;
};

}  // namespace mlbpf
