// How a Launcher starts its command, and which of the command's processes it judges.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

namespace mlbpf {

struct Account {
  std::string name;
  uid_t user = 0;
  gid_t group = 0;
  std::vector<gid_t> groups;
  std::string home;
  std::string shell;
};

// Takes a name or a number. It fails if mlbpf may not become that user.
absl::StatusOr<Account> FindAccount(const std::string& user);

// What becomes of a program, and of its forks until they run another.
enum class ExecPolicy : uint8_t {
  kJudge,
  kDemand,   // The user named it, so it is a failure if it cannot be judged.
  kFollow,   // It runs without probes, but what it starts may be judged.
  kRelease,  // It and all that it starts run without ptrace.
};

struct LaunchOptions {
  std::vector<std::string> command;
  std::optional<Account> account;
  // It is asked at each exec, while the process is held.
  std::function<ExecPolicy(pid_t pid)> choose = [](pid_t) { return ExecPolicy::kJudge; };
  // The last thread of a judged process is held, with its memory and descriptors still there.
  std::function<void(pid_t pid, pid_t thread, int wait_status)> on_exit = [](pid_t, pid_t, int) {};
};

}  // namespace mlbpf
