// Reads which program a process that ptrace holds is about to run, or has just begun to run.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace mlbpf {

// For a task that is entering execve with the path at that address. The result is the path if the
// file is set-user-ID or set-group-ID or has capabilities, and is empty otherwise.
std::string PrivilegedProgramAt(pid_t task, uint64_t address);

// The path that was given to execve. For a script that is the script, and not its interpreter.
std::string ExecutedPath(pid_t pid);
std::vector<std::string> ArgumentsOf(pid_t pid);

}  // namespace mlbpf
