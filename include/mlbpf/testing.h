// Leak tests: measure a process, do some work, measure again, and subtract.
//
//   mlbpf::testing::Tracer tracer;  // Or none, and mlbpf::testing::TakeSnapshot().
//   const auto before = tracer.TakeSnapshot();
//   for (int i = 0; i < 1000; ++i) HandleRequest();
//   EXPECT_THAT(tracer.TakeSnapshot() - before, GrewByLessThan(1024));  // mlbpf/matchers.h
//
// Whatever cannot be measured throws Error, so that it never reads as "no leak".
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

// The CMake target sets this to the program that came with the library.
#ifndef MLBPF_PROGRAM
#define MLBPF_PROGRAM "mlbpf"
#endif

namespace mlbpf::testing {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An empty name and line 0 mean unknown.
struct Frame {
  std::string function;
  std::string file;
  int line = 0;
  std::string module;
  uint64_t offset = 0;
};

// One call stack that allocates, with what it holds.
struct Site {
  std::string heap;
  std::vector<Frame> stack;  // Innermost first.
  int64_t live_blocks = 0;
  int64_t live_bytes = 0;
  int64_t lost_blocks = 0;  // Nothing points to them, or only other lost blocks do.
  int64_t lost_bytes = 0;
};

// A process at one moment, or the difference between two such.
struct Snapshot {
  pid_t pid = 0;
  std::string name;    // Yours to set.
  double seconds = 0;  // Since 1970.
  // By the names in the JSON report's "os", such as "rss_bytes", "threads" and "fds".
  std::map<std::string, int64_t> figures;
  // Only a Tracer gives these. Most live bytes first; those that hold nothing are left out.
  std::optional<std::vector<Site>> sites;
  std::string why_unjudged = "no tracer was attached";  // Empty if the lost counts are known.

  int64_t figure(const std::string& figure_name) const;
  // Anonymous, swapped and shared memory: what the kernel cannot take back. It moves in pages.
  int64_t memory_bytes() const;
  // Of the malloc heap. With `function`, of the sites whose stack has it; a C++ name may leave out
  // its parameters.
  int64_t live_bytes(const std::string& function = "") const;
  int64_t lost_bytes(const std::string& function = "") const;
};

// Figures only. Needs no privilege for a process of the same user.
Snapshot TakeSnapshot(pid_t pid = getpid());

// Runs `mlbpf attach` as a child process, so it needs root. It counts the blocks that are
// allocated while it exists, other than this library's own. Use it from one thread at a time.
class Tracer {
 public:
  // Returns once tracing has begun. `options` are mlbpf's, such as {"--heap", "fd"}.
  explicit Tracer(pid_t pid = getpid(), const std::vector<std::string>& options = {},
                  const std::string& program = MLBPF_PROGRAM);
  ~Tracer();

  Snapshot TakeSnapshot();

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

// Sites are matched by their stacks, and those that did not change are left out.
Snapshot operator-(const Snapshot& after, const Snapshot& before);

// One snapshot a line, in JSON. Saving replaces the file whole or not at all.
void SaveSeries(const std::string& path, const std::vector<Snapshot>& series);
std::vector<Snapshot> LoadSeries(const std::string& path);

// The figures that are not 0, and the largest sites.
std::ostream& operator<<(std::ostream& out, const Snapshot& snapshot);

}  // namespace mlbpf::testing
