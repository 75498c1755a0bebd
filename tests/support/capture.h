// Drives the built mlbpf and reads its JSON report.
//
//   const Report report = Trace({}, {Program("frees/double_free")});
//   EXPECT_EQ(SiteIn(report.process(), "open_job")["live_bytes"], 72);
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf::test {

using Json = nlohmann::json;

struct Report : Outcome {
  Json json;

  // The first process, or the last one with that command name. Throws if there is none.
  const Json& process() const;
  const Json& process(const std::string& command) const;
};

// `mlbpf run OPTIONS -- COMMAND`.
Report Trace(const Command& options, const Command& command);

// `mlbpf --all-pids`, kept out of /etc, /run and /var: it has mlbpf.toml, mlbpf.sock and
// history.mlbpf in `directory`. The config is made, empty, unless it exists. It throws outside
// InOwnPidNamespace().
Command ServiceIn(const TempDir& directory);

// The options that keep a service off the program that runs the test.
Command ExcludeThisProgram();

// `mlbpf attach ARGUMENTS`, which is tracing once the constructor returns.
class Attachment {
 public:
  explicit Attachment(const Command& arguments);
  // With "--all-pids" in place of "attach", and with a socket, history and config of its own.
  struct AllPids {};
  Attachment(AllPids, const Command& options);
  explicit Attachment(const Child& target, const Command& options = {});

  // `mlbpf ARGUMENTS`, as a client of that --all-pids.
  Outcome Ask(const Command& arguments) const;

  Child& mlbpf() { return mlbpf_; }
  std::string socket() const { return scratch_ / "mlbpf.sock"; }
  // Takes a snapshot, and so returns when every fork, exec and dlopen so far has been dealt with.
  void CatchUp();
  // Ends the capture as Ctrl-C does.
  Report Stop();
  // Waits for it to end by itself.
  Report Wait();

 private:
  TempDir scratch_;
  Child mlbpf_;
  bool is_service_ = false;
};

// A stack's function names, innermost first; "?" for a frame without one.
std::vector<std::string> Functions(const Json& stack);
// The sites with `function` anywhere in their stack. A C++ name may leave out its parameters.
std::vector<Json> SitesIn(const Json& process, const std::string& function,
                          const std::string& heap = "malloc");
// The same, but throws unless there is exactly one.
Json SiteIn(const Json& process, const std::string& function, const std::string& heap = "malloc");

}  // namespace mlbpf::test
