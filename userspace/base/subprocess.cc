#include "base/subprocess.h"

#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "base/fd.h"

namespace mlbpf {

absl::StatusOr<std::string> OutputOf(const std::string& program, std::vector<std::string> arguments,
                                     absl::FunctionRef<bool(pid_t)> may_go_on) {
  constexpr int kPollMilliseconds = 50;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe for " + program);
  const Fd output(ends[0]);
  Fd input(ends[1]);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDOUT_FILENO);
  for (const int stream : {STDIN_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  std::vector<char*> words;
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, program.c_str(), &files, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return ErrnoError("cannot run " + program, error);
  input.Reset();

  const Fd child(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const absl::Cleanup reap = [&] {
    siginfo_t ignored;
    if (syscall(SYS_pidfd_send_signal, child.get(), SIGKILL, nullptr, 0) == 0)
      TEMP_FAILURE_RETRY(waitid(P_PIDFD, child.get(), &ignored, WEXITED));
  };
  std::string text;
  while (may_go_on(pid)) {
    pollfd readable = {output.get(), POLLIN};
    if (poll(&readable, 1, kPollMilliseconds) != 1) continue;
    char piece[4096];
    const ssize_t size = read(output.get(), piece, sizeof piece);
    if (size <= 0) return text;
    text.append(piece, size);
  }
  return absl::DeadlineExceededError(program + " took too long");
}

}  // namespace mlbpf
