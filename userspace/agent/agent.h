// A runner on a board: its snapshots go to a buffer, and from there to a file or to clients.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "agent/capture_sink.h"
#include "agent/memory_plan.h"
#include "agent/port.h"
#include "app/command.h"
#include "app/runner.h"
#include "base/status.h"
#include "collector/collector.h"
#include "collector/driver.h"
#include "collector/options.h"
#include "collector/own_process.h"
#include "http/server.h"
#include "model/snapshot.h"

namespace mlbpf {

struct AgentFlags {
  CollectorOptions collector;
  Schedule schedule;
  bool no_scan = false;
  int64_t memory = kUsualAgentMemory;
  std::string capture_path;
  AgentPort port;
};

void AddAgentFlags(Flags& flags, AgentFlags* agent);

class Agent {
 public:
  static absl::StatusOr<std::unique_ptr<Agent>> Start(AgentFlags flags);
  ~Agent() { runner_.RefuseCalls(); }

  const OwnProcess& self() const { return runner_.self(); }
  Collector& collector() { return runner_.collector(); }

  // Runs until the driver is done or the agent is stopped.
  void Run(Driver& driver);
  // Keeps the final snapshot within reach for as long as it is nowhere else, and gives the exit
  // status.
  absl::StatusOr<int> Finish();
  // Its ring buffer has carried all that it can, which has ended the tracing.
  bool IsRingExhausted() { return collector().context().engine.IsRingExhausted(); }

 private:
  Agent(AgentFlags flags, OwnProcess self, size_t buffer_bytes);

  void AddRoutes();
  void AwaitPull();

  const AgentFlags flags_;
  const absl::Time started_ = absl::Now();
  CaptureSink capture_;
  Runner runner_;
  std::unique_ptr<HttpServer> server_;  // It is null without --listen.
  bool monitors_all_ = false;
  bool was_stopped_ = false;
  std::shared_ptr<const Snapshot> last_;
};

}  // namespace mlbpf
