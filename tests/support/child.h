// Processes that a test starts. A failure to start or a wait that times out throws, which fails the
// test; the destructor kills what is left.
//
//   Child target({Program("service")});
//   target.AwaitOutput("ready");
//   target.Send("go\n");
//   EXPECT_EQ(target.Wait().status, 0);
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace mlbpf::test {

using Command = std::vector<std::string>;

Command operator+(Command first, const Command& second);

struct Outcome {
  int status = 0;  // As a shell gives it: 128 + N for a signal.
  std::string out;
  std::string err;
  double seconds = 0;
  int64_t peak_rss_bytes = 0;
};

class Child {
 public:
  // Searches PATH. To set variables, start the command with "env".
  explicit Child(const Command& command);
  ~Child();

  pid_t pid() const { return pid_; }
  std::string out() const;
  std::string err() const;

  void Send(const std::string& input);
  void CloseInput() { input_.Reset(); }
  void Signal(int signal);
  // Sends SIGSTOP, and waits until it has stopped.
  void Suspend();
  // Until standard output or standard error holds `text`.
  void AwaitOutput(const std::string& text);
  // For programs that call step() of tests/programs/target.h: waits for the next, or lets it go on.
  void AwaitStep();
  void Step() { Send("\n"); }
  // Closes the input and waits for the end.
  Outcome Wait();

 private:
  pid_t pid_ = 0;
  bool reaped_ = false;
  size_t steps_ = 0;
  uint64_t started_ns_;
  Fd input_;
  Fd out_;
  Fd err_;
};

inline Outcome Execute(const Command& command) { return Child(command).Wait(); }

// Polls until `condition` holds. Throws, naming `what`, after two minutes.
void Await(const std::string& what, const std::function<bool()>& condition);

}  // namespace mlbpf::test
