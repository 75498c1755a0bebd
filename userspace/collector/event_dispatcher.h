// Takes the probes' events, and hands each to the stack table, to its process, or to the driver.
#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include "collector/context.h"
#include "collector/process_table.h"
#include "probes/events.h"

namespace mlbpf {

class EventDispatcher {
 public:
  EventDispatcher(CollectorContext& context, ProcessTable& processes)
      : context_(context), processes_(processes) {}

  // It is readable while events are waiting.
  int fd() const { return context_.engine.events().fd(); }
  void Dispatch();
  // Gives the forks, execs and exits that Dispatch has met.
  std::vector<ProcessChange> TakeChanges() { return std::exchange(changes_, {}); }
  bool HasChanges() const { return !changes_.empty() || is_holding(); }

  // From now on, events behind a fork, exec or exit wait until HandleChanges has dealt with it.
  void HoldEventsAtChanges() { holds_events_ = true; }
  void HandleChanges(const std::function<void(const ProcessChange&)>& handle);
  bool is_holding() const { return !held_back_.empty(); }

  void OnWrite(std::function<void(const RawWrite&)> call) { on_write_ = std::move(call); }

 private:
  void Handle(const Event& event);
  void NoteFatalTrap(pid_t pid);

  CollectorContext& context_;
  ProcessTable& processes_;
  std::function<void(const RawWrite&)> on_write_;
  std::vector<ProcessChange> changes_;
  bool holds_events_ = false;
  bool in_a_change_ = false;
  std::deque<Event> held_back_;
};

}  // namespace mlbpf
