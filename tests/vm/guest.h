// What the checks that run inside a guest share. The checks of one suite run in order and may build
// on each other, because every start of mlbpf costs seconds under emulation.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "tests/support/heaps.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {

inline constexpr char kHistory[] = "/var/lib/mlbpf/history.mlbpf";
inline constexpr char kConfig[] = "/etc/mlbpf/mlbpf.toml";
inline constexpr char kOwnImage[] = "localhost/mlbpf:" MLBPF_VERSION;

// Refuses to run anywhere but in a guest.
class InGuest : public ::testing::Test {
 protected:
  void SetUp() override;
  // Prints the service's log after a failure.
  void TearDown() override;
};

bool OnLinux61();
bool HasSystemd();

void Write(const std::string& path, const std::string& text);
// As Await, for conditions that are dear to test.
void AwaitSlowly(const std::string& what, const std::function<bool()>& condition);

// From here on, Mlbpf() is the program that the package has installed.
void UseInstalledProgram();
// The JSON of `mlbpf ARGUMENTS`, a client of the service.
Report AskService(const Command& arguments);
// Throws if the report has no such process.
const Json& ProcessIn(const Report& report, pid_t pid);

// Whether its code in memory differs from its files.
bool HasBreakpoints(pid_t pid);
// Of the kinds that mlbpf loads.
int CountBpfPrograms();

// As a report names the line at which the leaking image loses its blocks.
std::string LeakingLineInImage();

pid_t MainPid(const std::string& unit);
Command InCgroup(const std::string& cgroup, const Command& command);

// A running guest/on_signal, which loses kOneRequest in serve_request at each Serve().
class Server {
 public:
  static constexpr Counts kOneRequest = {10, 0, 770};

  static Server AsUnit(const std::string& name);
  // The path is below /sys/fs/cgroup; an empty one leaves it in the checks' own.
  static Server AsChild(const std::string& name, const std::string& cgroup = "");

  Server(const Server&) = delete;
  ~Server();

  pid_t pid() const { return pid_; }
  void Serve();

 private:
  Server(const std::string& name, std::unique_ptr<Child> child);

  const std::string log_;
  const std::unique_ptr<Child> child_;
  std::string expected_log_ = "ready\n";
  pid_t pid_ = 0;
};

inline Counts Served(const Json& process) { return CountsIn(process, "serve_request", "malloc"); }

}  // namespace mlbpf::test
