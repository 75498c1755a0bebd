// The main loop of `run`, `attach`, `watch`, the service and the agent. It handles the collector's
// events, lets a driver pick the processes, and hands snapshots to sinks.
//
//   Runner runner(std::move(self));
//   runner.AddSink(history);
//   RETURN_IF_ERROR(runner.StartCollector(options, reader, symbolizer));
//   runner.Deliver(runner.Run(driver, schedule), Occasion::kFinal);
//
// The thread that calls Run owns the collector. Other threads hand it tasks.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "app/control.h"
#include "app/snapshot_sink.h"
#include "base/status.h"
#include "base/task_queue.h"
#include "collector/collector.h"
#include "collector/driver.h"
#include "collector/options.h"
#include "collector/own_process.h"
#include "collector/system_monitor.h"
#include "model/snapshot.h"
#include "model/symbolizer.h"
#include "symbolizer/elf/elf_reader.h"

namespace mlbpf {

struct Schedule {
  std::optional<absl::Duration> interval;
  std::optional<absl::Duration> duration;
  // Clients get a snapshot about this often, unless that would take over a tenth of the time.
  std::optional<absl::Duration> interval_for_clients;
};

class Runner final : public Controller {
 public:
  // The runner's thread calls these.
  struct Hooks {
    std::function<void()> on_wake = [] {};
    absl::Duration longest_sleep = absl::InfiniteDuration();
    // It is called about once a second, and when a client has added or removed a process.
    std::function<void()> on_update = [] {};
    std::function<void()> on_reload = [] {};  // On SIGHUP.
    std::function<void()> on_stop = [] {};    // Before the final snapshot.
    std::function<bool()> must_end = [] { return false; };
    // If it is true, the runner does nothing more about that signal.
    std::function<bool(int signal)> takes_signal = [](int) { return false; };
  };

  explicit Runner(OwnProcess self) : self_(std::move(self)) {}

  // Call it while this process has one thread.
  absl::Status StartCollector(CollectorOptions options, std::shared_ptr<ElfReader> reader,
                              std::shared_ptr<Symbolizer> symbolizer);
  const OwnProcess& self() const { return self_; }
  Collector& collector() { return *collector_; }
  // In place of a collector, which it ends. It must outlive the runner's last snapshot.
  void UseWithoutProbes(SnapshotMaker& maker) {
    maker_ = &maker;
    collector_.reset();
  }
  SnapshotMaker& maker() { return *maker_; }
  Hooks& hooks() { return hooks_; }
  // The sink must outlive the runner's last snapshot.
  void AddSink(SnapshotSink& sink) { sinks_.push_back(&sink); }

  // Runs until the driver is done, the time is up, or someone stops it. A hook may change the
  // schedule's interval. The result is the final snapshot, which has not been delivered.
  Snapshot Run(Driver& driver, const Schedule& schedule);
  // Hands a snapshot to each sink.
  Delivery Deliver(Snapshot snapshot, SnapshotReason reason);
  // Waits until `is_over` holds. It is false if SIGINT or SIGTERM comes first.
  bool WaitUntil(absl::FunctionRef<bool()> is_over) const;

  // Any thread may call the rest. Each call waits until the runner's thread has done the work.
  absl::Status Call(std::function<absl::Status()> task) { return tasks_.Call(std::move(task)); }
  absl::StatusOr<int64_t> TakeSnapshot(const std::string& name) override;
  absl::Status Add(pid_t pid) override {
    return Change(&SystemMonitor::Add, pid, "is traced all the time.");
  }
  absl::Status Remove(pid_t pid) override {
    return Change(&SystemMonitor::Remove, pid, "is not probed.");
  }
  absl::Status Quit() override;
  // Fails those calls from now on. It must come before the callers' threads are joined.
  void RefuseCalls() { tasks_.Close(); }

 private:
  // Deals with what has happened. It is true if there is more already.
  bool Advance();
  absl::Status Change(absl::Status (SystemMonitor::*change)(pid_t), pid_t pid, const char* result);

  const OwnProcess self_;
  std::unique_ptr<Collector> collector_;
  SnapshotMaker* maker_ = nullptr;
  Hooks hooks_;
  std::vector<SnapshotSink*> sinks_;
  TaskQueue tasks_;
  Driver* driver_ = nullptr;
  bool must_quit_ = false;
};

}  // namespace mlbpf
