// Logs what is new in each snapshot of the service, whether or not it could be saved.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "app/command.h"
#include "app/log.h"
#include "app/snapshot_sink.h"
#include "model/log_entry.h"
#include "model/memory_error.h"
#include "model/snapshot.h"
#include "report/finding_logger.h"
#include "service/systemd_notifier.h"

namespace mlbpf {

class ServiceLog : public SnapshotSink {
 public:
  explicit ServiceLog(SystemdNotifier& systemd) : systemd_(systemd) {}

  // Logs an error as soon as it is known, unless it has been logged.
  void Note(const Process& process, const MemoryError& error) {
    if (const std::optional<LogEntry> entry = findings_.Of(process, error)) Log(*entry);
  }

  // What a snapshot of an earlier service shows has been logged by that one.
  void Recall(const Snapshot& earlier) { findings_.In(earlier); }

  void Take(Delivery& delivery) override {
    // A full disk is told once, since the log may well be on it too.
    const std::string error(delivery.saved.message());
    if (std::exchange(last_error_, error) != error && !error.empty()) PrintError(delivery.saved);
    for (const LogEntry& entry : findings_.In(*delivery.snapshot)) Log(entry);
    const LogEntry change = ShortDiff(previous_.get(), *delivery.snapshot);
    Log(change);
    systemd_.Describe(change.text.substr(0, change.text.find('\n')));
    if (delivery.reason != SnapshotReason::kFinal) previous_ = delivery.Share();
  }

 private:
  SystemdNotifier& systemd_;
  FindingLogger findings_;
  std::string last_error_;
  std::shared_ptr<const Snapshot> previous_;
};

}  // namespace mlbpf
