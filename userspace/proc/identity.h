// Who a process is, and whether it can be traced.
#pragma once

#include <sys/types.h>

#include <string>

#include "base/status.h"
#include "model/snapshot.h"
#include "proc/process_dir.h"

namespace mlbpf {

// The kernel cuts a thread's name at 15 bytes. The executable's name may tell the rest.
std::string WholeCommand(const std::string& name, const std::string& exe);

// The result is 0 if the process has gone.
pid_t ParentOf(pid_t pid);

// Sets the command, executable, workload and start time as `thread` shows them. False if it has
// gone.
bool ReadIdentity(const ProcessDir& thread, Process& process);

// Says why `pid` cannot be attached to. It needs no privilege.
absl::Status CheckAttachable(pid_t pid);

// Whether it is mlbpf or its ELF reader.
bool IsOwnProcess(pid_t pid);

}  // namespace mlbpf
