// The one interface to a process's memory, mappings, threads and modules. A scan sees a process
// only through it.
//
//   LiveTarget target(pid, registers);
//   ASSIGN_OR_RETURN(const auto memory, target.OpenMemory());
//   for (const MemoryArea& area : memory->areas()) memory->ForEachPiece(area.range, visit);
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "base/status.h"
#include "target/code_map.h"
#include "target/kernel_held_pointers.h"
#include "target/mapped_file.h"
#include "target/memory_areas.h"
#include "target/memory_reader.h"
#include "target/register_reader.h"
#include "target/thread_state.h"

namespace mlbpf {

// The memory of a process with its mappings as they were when it was opened. It serves one pass.
class TargetMemory : public MemoryReader {
 public:
  virtual const std::vector<MemoryArea>& areas() const = 0;
  // Copies whole words that lie within one page, or returns false. It brings no page into memory,
  // and a visitor may call it.
  virtual bool ReadBytes(uint64_t address, absl::Span<uint8_t> bytes) = 0;
  // Tells what ForEachPiece has left out since the last call.
  virtual UnreadMemory TakeUnread() = 0;
  // Fails once the process has exited or gone on to another program.
  virtual absl::Status CheckAlive() const = 0;
};

class Target {
 public:
  virtual ~Target() = default;

  virtual pid_t pid() const = 0;
  // The result is empty once the process has exited.
  virtual absl::StatusOr<std::vector<ThreadState>> ReadThreads(RegisterRefresh refresh) = 0;
  virtual absl::StatusOr<std::unique_ptr<TargetMemory>> OpenMemory() = 0;
  virtual absl::StatusOr<KernelHeldPointers> ReadKernelHeldPointers() = 0;
  // Above this address the main thread's stack holds the arguments and the environment. The result
  // is 0 if it is not known.
  virtual uint64_t MainStackStart() = 0;
  // The loaded files, or null while they may change.
  virtual const CodeMap* modules() const = 0;
  // The size of the nearly empty mappings in which the last pass may have missed a page.
  virtual uint64_t UnsearchedBytes() const = 0;
  // If this is false, the end of a thread or of the process explains the last error.
  virtual bool IsAlive() const = 0;
};

}  // namespace mlbpf
