// What a thread holds outside its process's memory.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "base/address_range.h"

namespace mlbpf {

struct ThreadState {
  pid_t id = 0;
  uint64_t stack_pointer = 0;
  uint64_t tls_base = 0;  // Of the C library's header of thread-local storage.
  AddressRange signal_stack;
  std::vector<uint64_t> registers;  // Empty if they could not be read, like the addresses above.
  std::vector<uint8_t> vector_registers;
  // Without BPF only a few registers show. The others could hold this many pointers, and tls_base
  // is then only some address within the thread's descriptor, or 0.
  int unread_registers = 0;
  bool in_system_call = false;
  bool called_exit = false;    // That system call is exit or exit_group.
  uint64_t pc = 0;             // Only on x86.
  bool out_of_memory = false;  // The kernel has killed its process for lack of memory.

  // A thread that is not running, with the same count as before, has not run in between.
  bool running = false;
  uint64_t context_switches = 0;
};

}  // namespace mlbpf
