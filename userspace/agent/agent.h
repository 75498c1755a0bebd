// A capture on a board: its snapshots go to a buffer, and from there to a file or to clients.
//
// The thread that calls Run owns the session. The listener's thread reads the buffer, and hands
// everything else to that thread through the mailbox.
#pragma once

#include <memory>
#include <optional>

#include "agent/listener.h"
#include "agent/memory_plan.h"
#include "agent/snapshot_buffer.h"
#include "front/command.h"
#include "front/served_driver.h"
#include "session/watch.h"

namespace mlbpf {

struct AgentFlags {
  SessionOptions session;
  Schedule schedule;
  bool no_scan = false;
  int64_t memory = kUsualAgentMemory;
  std::string capture_path;
  AgentPort port;
};

void AddAgentFlags(Flags& flags, AgentFlags* agent);

class Agent final : private ServedDriver {
 public:
  static absl::StatusOr<std::unique_ptr<Agent>> Start(AgentFlags flags);
  ~Agent() override;

  const OwnProcess& self() const { return self_; }
  Session& session() { return *session_; }

  // Until the driver is done or the agent is stopped. Clients can add and remove processes only if
  // the driver is a Watch.
  void Run(Driver& driver);
  // Keeps the final snapshot within reach for as long as it is nowhere else. The exit status.
  absl::StatusOr<int> Finish();
  // Its ring buffer has carried all that it can, which has ended the capture.
  bool IsWornOut() const { return session_->instruments().tracer.IsWornOut(); }

 private:
  Agent(AgentFlags flags, OwnProcess self, size_t buffer_bytes);

  bool Done() const override { return ServedDriver::Done() || IsWornOut(); }
  void Stopping() override;

  AgentListener::Routes Routes();
  std::string Status() const;
  absl::StatusOr<std::string> Steer(const std::string& pid, absl::Status (Watch::*change)(pid_t));
  absl::StatusOr<std::string> TakeSnapshot(const std::string& name);
  void Record(Snapshot& snapshot, bool final);
  void AwaitPull() const;

  const AgentFlags flags_;
  const OwnProcess self_;
  const absl::Time started_;
  SnapshotBuffer buffer_;
  std::unique_ptr<Session> session_;
  std::unique_ptr<AgentListener> listener_;  // Null without --listen.
  Watch* watch_ = nullptr;
  bool was_stopped_ = false;
  absl::Status written_;
  Snapshot last_;
};

}  // namespace mlbpf
