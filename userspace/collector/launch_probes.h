// Puts a collector's probes on the processes of a Launcher.
#pragma once

#include <sys/types.h>

#include <vector>

#include "collector/collector.h"
#include "collector/launch_listener.h"
#include "collector/options.h"

namespace mlbpf {

class LaunchProbes final : public LaunchListener {
 public:
  // Sets what the collector needs for that.
  static void Prepare(CollectorOptions& options);
  explicit LaunchProbes(Collector& collector) : collector_(collector) {}

  void OnExec(pid_t pid, bool is_asked) override;
  void OnFork(pid_t pid, pid_t parent) override;
  void OnProgramEnd(pid_t pid, const ProcessState& state) override;
  void OnGone(pid_t pid) override { collector_.processes().Remove(pid); }
  std::vector<ThreadState> ReadThread(pid_t pid, pid_t thread) override;
  bool has_probes() const override { return true; }
  ProbedProcess* FindProbes(pid_t pid) override { return collector_.processes().Find(pid); }
  void DispatchProbeEvents() override { collector_.events().Dispatch(); }

 private:
  // The result is null if the process cannot be traced.
  ProbedProcess* BeginProgram(pid_t pid, bool from_first_instruction, bool is_asked);

  Collector& collector_;
};

}  // namespace mlbpf
