// `mlbpf watch`: gathers the writers of one word of a running process, until it exits or execs.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "capture/lifecycle.h"
#include "capture/watched_word.h"
#include "model/writer.h"
#include "session/capture_loop.h"

namespace mlbpf {

struct WriteWatchRequest {
  pid_t pid = 0;
  std::string address;
  std::optional<int> size;
  std::string condition;
};

class WriteWatch : public Driver {
 public:
  static absl::StatusOr<std::unique_ptr<WriteWatch>> Start(Session& session,
                                                           const WriteWatchRequest& request);

  // Called at each stack's first write.
  void OnWriter(std::function<void(const Writer&)> call) { on_writer_ = std::move(call); }
  // Whole once the capture has ended.
  const WatchedWrites& result() const { return result_; }
  bool ended_by_exec() const { return ended_by_exec_; }

  bool Advance() override;
  absl::Duration Patience() const override;
  bool Done() const override;
  void Stopping() override;

 private:
  struct Seen {
    StackRef stack;
    Write write;
    uint64_t time_ns = 0;
    bool exact = false;
  };

  explicit WriteWatch(Session& session) : session_(session) {}

  void Note(const RawWrite& raw);
  void Settle(uint64_t now_ns);
  void Count(const Seen& seen);

  Session& session_;
  std::unique_ptr<Lifecycle> lifecycle_;
  ProbedProcess* process_ = nullptr;
  std::unique_ptr<WatchedWord> word_;
  std::function<void(const Writer&)> on_writer_;
  WatchedWrites result_;
  std::map<StackRef, size_t> positions_;
  std::deque<Seen> doubtful_;  // Their values may turn out to be another thread's.
  Seen last_exact_;
  bool ended_by_exec_ = false;
};

}  // namespace mlbpf
