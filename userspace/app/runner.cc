#include "app/runner.h"

#include <malloc.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "absl/strings/str_cat.h"
#include "app/log.h"
#include "base/clock.h"
#include "model/log_entry.h"

namespace mlbpf {
namespace {

constexpr absl::Duration kTickInterval = absl::Seconds(1);
// A command that has just been started is not loaded yet.
constexpr absl::Duration kFirstSnapshotForClients = absl::Milliseconds(500);
constexpr int kRestAfterSnapshotForClients = 9;

bool AsksToStop(const std::set<int>& signals) {
  return signals.contains(SIGINT) || signals.contains(SIGTERM);
}

}  // namespace

absl::Status Runner::StartCollector(CollectorOptions options, std::shared_ptr<ElfReader> reader,
                                    std::shared_ptr<Symbolizer> symbolizer) {
  ASSIGN_OR_RETURN(collector_,
                   Collector::Create(std::move(options), std::move(reader), std::move(symbolizer)));
  maker_ = collector_.get();
  return absl::OkStatus();
}

Snapshot Runner::Run(Driver& driver, const Schedule& schedule) {
  constexpr absl::Duration kNever = absl::InfiniteDuration();
  driver_ = &driver;
  absl::Duration interval = schedule.interval.value_or(kNever);
  absl::Duration end = Uptime() + schedule.duration.value_or(kNever);
  absl::Duration next_snapshot = Uptime() + interval;
  absl::Duration next_for_clients =
      schedule.interval_for_clients ? Uptime() + kFirstSnapshotForClients : kNever;
  absl::Duration next_tick = Uptime() + kTickInterval;

  while (true) {
    std::set<int> signals = self_.TakeSignals();
    std::erase_if(signals, hooks_.takes_signal);
    if (AsksToStop(signals)) end = std::min(end, Uptime() + driver.Grace());
    if (signals.contains(SIGHUP)) hooks_.on_reload();
    if (std::exchange(interval, schedule.interval.value_or(kNever)) !=
        schedule.interval.value_or(kNever)) {
      next_snapshot = Uptime() + interval;
    }
    const bool is_busy = Advance();
    if (must_quit_ || driver.Done() || hooks_.must_end() || Uptime() >= end) break;

    const bool wanted =
        driver.WantsSnapshot() || maker_->TakeNewLoss() || signals.contains(SIGUSR1);
    if (const absl::Duration start = Uptime(); start >= next_snapshot || wanted) {
      Deliver(maker_->TakeSnapshot(/*with_blocks=*/false, wanted ? kNever : interval),
              SnapshotReason::kScheduled);
      if (start >= next_snapshot) next_snapshot += interval;
      // Snapshots that take most of their interval must leave time for the processes.
      const absl::Duration took = Uptime() - start;
      const absl::Duration pause =
          took > interval / 2 ? std::min(interval, took) : absl::ZeroDuration();
      next_snapshot = std::max(next_snapshot, Uptime() + pause);
    } else if (start >= next_for_clients) {
      Deliver(maker_->TakeSnapshot(/*with_blocks=*/false, kNever), SnapshotReason::kForClients);
      next_for_clients = Uptime() + std::max(*schedule.interval_for_clients,
                                             kRestAfterSnapshotForClients * (Uptime() - start));
    } else if (start >= next_tick) {
      maker_->Tick();
      driver.OnTick();
      hooks_.on_update();
      next_tick = start + kTickInterval;
    } else if (!is_busy && !maker_->HasChanges()) {
      pollfd sources[] = {
          {self_.signal_fd(), POLLIN}, {maker_->event_fd(), POLLIN}, {tasks_.fd(), POLLIN}};
      const absl::Duration wake =
          std::min({end, next_snapshot, next_for_clients, next_tick, start + driver.PollTimeout(),
                    start + hooks_.longest_sleep});
      const timespec wait = absl::ToTimespec(std::max(wake - start, absl::ZeroDuration()));
      ppoll(sources, std::size(sources), &wait, nullptr);
    }
  }
  hooks_.on_stop();
  RefuseCalls();
  driver.Stopping();
  return maker_->Finish();
}

bool Runner::Advance() {
  hooks_.on_wake();
  // The events come after the tasks are taken, since a client expects all that happened before it
  // asked to be known.
  std::vector<TaskQueue::Task> tasks = tasks_.Take();
  maker_->DispatchEvents();
  const bool is_busy = driver_->Advance();
  for (TaskQueue::Task& task : tasks) task();
  return is_busy || !tasks.empty();
}

Delivery Runner::Deliver(Snapshot snapshot, SnapshotReason reason) {
  Delivery delivery = {std::make_shared<Snapshot>(std::move(snapshot)), reason};
  for (SnapshotSink* sink : sinks_) sink->Take(delivery);
  // A scan or a client may have needed much memory for a moment.
  if (reason != SnapshotReason::kFinal) {
    delivery.Share();
    malloc_trim(0);
  }
  return delivery;
}

bool Runner::WaitUntil(absl::FunctionRef<bool()> is_over) const {
  constexpr int kPollMilliseconds = 20;
  while (!is_over()) {
    pollfd signals = {self_.signal_fd(), POLLIN};
    poll(&signals, 1, kPollMilliseconds);
    if (AsksToStop(self_.TakeSignals())) return false;
  }
  return true;
}

absl::StatusOr<int64_t> Runner::TakeSnapshot(const std::string& name) {
  int64_t number = 0;
  RETURN_IF_ERROR(Call([&]() -> absl::Status {
    for (SnapshotSink* sink : sinks_) {
      if (!name.empty()) RETURN_IF_ERROR(sink->CheckName(name));
    }
    Snapshot snapshot =
        maker_->TakeSnapshot(/*with_blocks=*/!name.empty(), absl::InfiniteDuration());
    snapshot.name = name;
    const Delivery delivery = Deliver(std::move(snapshot), SnapshotReason::kForClients);
    number = delivery.snapshot->number;
    return delivery.saved;
  }));
  return number;
}

absl::Status Runner::Change(absl::Status (SystemMonitor::*change)(pid_t), pid_t pid,
                            const char* result) {
  return Call([&]() -> absl::Status {
    auto* monitor = dynamic_cast<SystemMonitor*>(driver_);
    if (monitor == nullptr || !maker_->CoversWholeMachine()) {
      return absl::FailedPreconditionError(
          "this is run or attach; only the service and --all-pids add and remove processes");
    }
    RETURN_IF_ERROR((monitor->*change)(pid));
    Log(Priority::kNotice, {absl::StrCat("As asked, pid ", pid, " ", result)});
    hooks_.on_update();
    return absl::OkStatus();
  });
}

absl::Status Runner::Quit() {
  return Call([this] {
    must_quit_ = true;
    return absl::OkStatus();
  });
}

}  // namespace mlbpf
