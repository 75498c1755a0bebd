#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/fd.h"
#include "mlbpf/testing.h"
#include "testing/errors.h"
#include "testing/json.h"

namespace mlbpf::testing {
namespace {

constexpr int kReportsFd = 3;

// Nothing here calls the user's code, so all that is allocated below these frames is ours.
bool IsOurs(const Site& site) {
  return std::ranges::any_of(site.stack, [](const Frame& frame) {
    return frame.function.starts_with("mlbpf::testing::");
  });
}

pid_t Spawn(std::vector<std::string> command, int messages, int reports) {
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, messages, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, reports, kReportsFd);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  // A copy of a pipe or socket of the test's would keep its other end from seeing it closed.
  posix_spawn_file_actions_addclosefrom_np(&files, kReportsFd + 1);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &files, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) ThrowIfError(ErrnoError("cannot run " + command[0], error));
  return pid;
}

}  // namespace

class Tracer::Connection {
 public:
  Connection(pid_t target, const std::vector<std::string>& options, const std::string& program)
      : target_(target), messages_(memfd_create("mlbpf", MFD_CLOEXEC)) {
    if (target < 1) throw Error(absl::StrCat(target, " is not the pid of a process"));
    int ends[2];
    if (!messages_.valid() || pipe2(ends, O_CLOEXEC) != 0) {
      ThrowIfError(ErrnoError("cannot start mlbpf"));
    }
    reports_.Reset(ends[0]);
    const Fd write_end(ends[1]);
    std::vector<std::string> command = {program, "attach", absl::StrCat(target), "--json-lines",
                                        absl::StrCat("/dev/fd/", kReportsFd)};
    command.insert(command.end(), options.begin(), options.end());
    mlbpf_ = Spawn(std::move(command), messages_.get(), write_end.get());
  }

  // A final report would be of no use, and the probes go when their owner does.
  ~Connection() {
    if (Ended()) return;
    kill(mlbpf_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(mlbpf_, nullptr, 0));
  }

  void AwaitTracing() {
    while (!absl::StrContains("\n" + Messages(), "\nmlbpf: Tracing")) {
      if (Ended()) ThrowEnded();
      absl::SleepFor(absl::Milliseconds(5));
    }
    unread_.reserve(4096);
  }

  Snapshot TakeSnapshot() {
    if (!Ended()) kill(mlbpf_, SIGUSR1);
    Snapshot snapshot = ParseReport(ReadLine(), target_);
    if (target_ != getpid()) return snapshot;
    // There is always one of ours to find: the buffer that AwaitTracing reserved.
    if (std::erase_if(*snapshot.sites, IsOurs) == 0) {
      throw Error("cannot tell mlbpf::testing's blocks from the test's: do not strip the test");
    }
    return snapshot;
  }

 private:
  bool Ended() { return ended_ = ended_ || waitpid(mlbpf_, nullptr, WNOHANG) != 0; }

  std::string Messages() const {
    std::string text(4096, '\0');
    text.resize(std::max<ssize_t>(0, pread(messages_.get(), text.data(), text.size(), 0)));
    return text;
  }

  [[noreturn]] void ThrowEnded() const { throw Error("mlbpf has ended. It said:\n" + Messages()); }

  std::string ReadLine() {
    size_t end = unread_.find('\n');
    while (end == std::string::npos) {
      char buffer[4096];
      const ssize_t size = TEMP_FAILURE_RETRY(read(reports_.get(), buffer, sizeof buffer));
      if (size <= 0) ThrowEnded();
      unread_.append(buffer, size);
      end = unread_.find('\n', unread_.size() - size);
    }
    std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    return line;
  }

  const pid_t target_;
  Fd messages_;  // A file, so that mlbpf never waits for us to read them.
  Fd reports_;
  std::string unread_;
  pid_t mlbpf_ = 0;
  bool ended_ = false;
};

Tracer::Tracer(pid_t pid, const std::vector<std::string>& options, const std::string& program)
    : connection_(std::make_unique<Connection>(pid, options, program)) {
  connection_->AwaitTracing();
}

Tracer::~Tracer() = default;

Snapshot Tracer::TakeSnapshot() { return connection_->TakeSnapshot(); }

}  // namespace mlbpf::testing
