// `mlbpf watch`: gathers the writers of one word of a running process, until it exits or execs.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "collector/collector.h"
#include "collector/driver.h"
#include "model/watched_writes.h"
#include "probes/process_events.h"
#include "probes/watched_word.h"

namespace mlbpf {

struct WriteWatchRequest {
  pid_t pid = 0;
  std::string address;
  std::optional<int> size;
  std::string condition;
};

class WriteWatch : public Driver {
 public:
  static absl::StatusOr<std::unique_ptr<WriteWatch>> Start(Collector& collector,
                                                           const WriteWatchRequest& request);

  // Called at each stack's first write.
  void OnWriter(std::function<void(const WritingStack&)> call) { on_writer_ = std::move(call); }
  // Whole once the trace has ended.
  const WatchedWrites& result() const { return result_; }
  bool ended_by_exec() const { return ended_by_exec_; }

  bool Advance() override;
  absl::Duration PollTimeout() const override;
  bool Done() const override;
  void Stopping() override;

 private:
  struct Seen {
    StackRef stack;
    Write write;
    uint64_t time_ns = 0;
    bool exact = false;
  };

  explicit WriteWatch(Collector& collector) : collector_(collector) {}

  void Note(const RawWrite& raw);
  void CountDue(uint64_t now_ns);
  void Count(const Seen& seen);

  Collector& collector_;
  std::unique_ptr<ProcessEvents> process_events_;
  ProbedProcess* process_ = nullptr;
  std::unique_ptr<WatchedWord> word_;
  std::function<void(const WritingStack&)> on_writer_;
  WatchedWrites result_;
  std::map<StackRef, size_t> positions_;
  std::deque<Seen> doubtful_;  // Their values may turn out to be another thread's.
  Seen last_exact_;
  bool ended_by_exec_ = false;
};

}  // namespace mlbpf
