// What the kernel side tells user space, free of its wire format.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "allocators/traced_function.h"
#include "model/memory_error.h"
#include "runtimes/python_frames.h"
#include "target/code_map.h"
#include "target/raw_stack.h"

namespace mlbpf {

// Names the records of one program in one process.
enum class ProgramId : uint32_t {};
enum class StackId : uint64_t {};
enum class HeapId : uint32_t {};

inline constexpr HeapId kMallocHeapId{0};

struct RawBlock {
  HeapId heap{};
  uint64_t address = 0;
  uint64_t size = 0;
  StackId stack{};
  uint64_t born_ns = 0;
  uint32_t thread = 0;
  bool may_be_empty_array = false;
  bool release_may_go_unseen = false;
};

struct RawFreedBlock {
  RawBlock block;
  StackId free_stack{};
  uint64_t freed_ns = 0;
};

struct WalkedStack {
  StackId id{};
  RawStack stack;
};

// Return addresses in memory, found by following frame pointers.
struct FramePointerStack {
  StackId id{};
  uint64_t pc = 0;
  int64_t trace = 0;
};

// The bytes of a stack from `sp` up, to be unwound in user space.
struct CopiedStack {
  StackId id{};
  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;
  std::string bytes;
};

// The Python frames that lie within a native stack.
struct PythonStack {
  StackId id{};
  StackId native{};
  std::vector<abi::PythonFrame> frames;
  bool truncated = false;
};

struct BadRelease {
  MemoryErrorKind kind{};
  HeapId heap{};
  uint64_t address = 0;
  StackId stack{};
  std::optional<RawFreedBlock> known;  // Its free_stack is set only for a double free.
  // Of a mismatch, such as "new[]" and "free", or "new of 56 bytes" and "delete of 4 bytes".
  std::string made_by;
  std::string released_by;
};

// Something behind a block has changed, or a watchpoint has seen a write there.
struct Overflow {
  RawBlock block;
  uint64_t extent = 0;  // How far past the end there is a change; 0 if there is none.
  bool header_is_damaged = false;
  bool has_spare_bytes = false;
  StackId release{};  // Where it was noticed, if at a release.
  StackId writer{};
  uint64_t writer_pc = 0;
};

// A thread waits for a watchpoint behind its new block, if that is of the watched site.
struct WatchRequest {
  StackId stack{};
  uint64_t block = 0;
  uint64_t end = 0;
  uint64_t task_group = 0;
};

// A thread has written to the watched word.
struct RawWrite {
  uint32_t thread = 0;
  StackId stack{};
  uint64_t time_ns = 0;
  uint64_t old_value = 0;
  uint64_t value_read = 0;
  uint64_t unloads = 0;
  std::vector<uint64_t> registers;
};

// A wrapper of a system call has returned.
struct FinishedCall {
  SystemCall call{};
  bool inside_allocator = false;
  pid_t pid = 0;  // 0 if unknown.
  uint32_t thread = 0;
  StackId stack{};
  uint64_t entered_ns = 0;
  uint64_t returned_ns = 0;
  std::array<uint64_t, 4> arguments{};
  uint64_t result = 0;
  uint64_t out = 0;  // The first eight bytes behind its output pointer.
};

struct ProcessChange {
  enum class Kind { kFork, kVfork, kExec, kExecFromThread, kAnchorExit, kExit };
  Kind kind{};
  pid_t pid = 0;
  pid_t other = 0;             // The parent of a fork, the thread that left, or a fatal signal.
  uint64_t serial = 0;         // 0 if the process is not followed.
  bool out_of_memory = false;  // Why it exited.
  std::string name;
  uint64_t time_ns = 0;

  // Where files are probed for everyone: the slot that the new program is already recording in.
  struct Slot {
    uint32_t index = 0;
    uint32_t epoch = 0;
    uint64_t since_ns = 0;
  };
  std::optional<Slot> slot;
  std::string exe;
};

struct Event {
  ProgramId program{};  // Not set in a ProcessChange.
  std::variant<WalkedStack, FramePointerStack, CopiedStack, BadRelease, FinishedCall,
               LoadedLibraries, ProcessChange, Overflow, WatchRequest, RawWrite, PythonStack,
               PythonCodePart>
      what;
};

}  // namespace mlbpf
