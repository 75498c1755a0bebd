#include "tests/support/child.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "absl/strings/str_split.h"
#include "base/clock.h"

namespace mlbpf::test {
namespace {

Fd MakeOutputFile() {
  Fd file(memfd_create("output", MFD_CLOEXEC));
  // Several processes may write at once.
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string Contents(const Fd& file) {
  return ReadFile("/proc/self/fd/" + std::to_string(file.get())).value();
}

}  // namespace

Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Child::Child(const Command& command)
    : started_ns_(MonotonicNanos()), out_(MakeOutputFile()), err_(MakeOutputFile()) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  const Fd reading(ends[0]);
  input_.Reset(ends[1]);

  std::vector<char*> argv;
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, reading.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err_.get(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const int error = posix_spawnp(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::runtime_error(ErrnoError("cannot start " + command[0], error).ToString());
}

Child::~Child() {
  if (reaped_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Child::out() const { return Contents(out_); }
std::string Child::err() const { return Contents(err_); }

void Child::Send(const std::string& input) {
  if (!WriteAll(input_.get(), input).ok()) throw std::runtime_error("the child closed its input");
}

void Child::Signal(int signal) {
  if (!reaped_) kill(pid_, signal);
}

void Child::Suspend() {
  Signal(SIGSTOP);
  siginfo_t stop{};
  if (waitid(P_PID, pid_, &stop, WSTOPPED) != 0) throw std::runtime_error("the child did not stop");
}

void Child::AwaitOutput(const std::string& text) {
  Await("the output \"" + text + "\"", [&] {
    siginfo_t end{};
    waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT);
    const std::string output = out() + err();
    if (output.find(text) != std::string::npos) return true;
    if (end.si_pid != 0) throw std::runtime_error("ended without \"" + text + "\":\n" + output);
    return false;
  });
}

void Child::AwaitStep() {
  ++steps_;
  Await("a step",
        [&] { return std::vector<std::string>(absl::StrSplit(out(), "step\n")).size() > steps_; });
}

Outcome Child::Wait() {
  CloseInput();
  int status = 0;
  rusage usage{};
  if (wait4(pid_, &status, 0, &usage) != pid_) throw std::runtime_error("cannot wait for a child");
  reaped_ = true;
  const double seconds = static_cast<double>(MonotonicNanos() - started_ns_) / 1e9;
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), out(), err(), seconds,
          usage.ru_maxrss * 1024};
}

void Await(const std::string& what, const std::function<bool()>& condition) {
  const uint64_t start = MonotonicNanos();
  while (!condition()) {
    const uint64_t waited_us = (MonotonicNanos() - start) / 1000;
    if (waited_us > 120'000'000) throw std::runtime_error("timed out waiting for " + what);
    // Under emulation, eager polling would take the processor from what it waits for.
    usleep(std::clamp<uint64_t>(waited_us / 30, 5000, 200'000));
  }
}

}  // namespace mlbpf::test
