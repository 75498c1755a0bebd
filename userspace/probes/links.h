// Makes and closes the kernel's links from a program to places in a file.
#pragma once

#include <sys/types.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fd.h"

namespace mlbpf {

enum class LinkMethod {
  kMulti,  // uprobe_multi: one link for many probes. Only the main thread can be its anchor.
  kPerf,   // One perf event for each probe. Closing each takes about 100 ms.
};

// Programs must be loaded with this attach type for LinkMethod::kMulti. Linux 6.6 has it, but the
// headers of Debian 12 do not.
inline constexpr int kUprobeMultiAttachType = 48;

struct LinkRequest {
  struct Point {
    uint64_t file_offset = 0;
    uint64_t cookie = 0;
    bool at_return = false;
  };
  LinkMethod method = LinkMethod::kMulti;
  pid_t anchor = 0;  // The probes serve every thread that shares memory with this one.
  int file_fd = -1;
  int entry_program = -1;
  int return_program = -1;
  std::vector<Point> points;
  bool for_everyone = false;  // In place of an anchor.
};

using SystemCallFunction = std::function<long(long number, std::array<long, 5> arguments)>;
long RealSystemCall(long number, std::array<long, 5> arguments);

// Refuses an anchor below 1, which to the kernel would mean every process, unless that is meant.
absl::StatusOr<std::vector<Fd>> MakeLinks(const LinkRequest& request,
                                          const SystemCallFunction& call = RealSystemCall);

// Closing a link waits for a grace period, so it is done in the background, several at a time.
class LinkCloser {
 public:
  ~LinkCloser();  // Waits for all.

  void Wait();

  // The last link goes first. `held` is let go after all of them, on another thread.
  void Close(std::vector<Fd> links, std::shared_ptr<void> held = {});

 private:
  struct Job {
    std::vector<Fd> links;
    std::shared_ptr<void> held;
  };

  void Work();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable done_;
  std::deque<Job> jobs_;
  size_t idle_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace mlbpf
