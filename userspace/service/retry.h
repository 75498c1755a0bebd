// Tries something that may fail or block early in a boot, such as a look-up in DNS, on a thread of
// its own until it succeeds.
//
//   Retry<gid_t> group([name] { return LookUp(name); });
//   if (absl::StatusOr<gid_t> first = group.First(absl::Seconds(2)); first.ok()) Use(*first);
//   ...
//   group.Continue([](absl::StatusOr<gid_t> outcome) { ... });
#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/clock.h"
#include "base/status.h"

namespace mlbpf {

template <typename Value>
class Retry {
 public:
  using Outcome = absl::StatusOr<Value>;

  // A blocked `attempt` may outlive this object, so it must own all that it uses.
  explicit Retry(std::function<Outcome()> attempt) {
    std::thread(Run, state_, std::move(attempt)).detach();
  }
  Retry(const Retry&) = delete;
  // Waits for a call of the listener that is under way.
  ~Retry() {
    const std::lock_guard lock(state_->mutex);
    state_->done = true;
    state_->changed.notify_all();
  }

  // The outcome of the first attempt, or kDeadlineExceeded. After a success there is no other.
  Outcome First(absl::Duration timeout) {
    std::unique_lock lock(state_->mutex);
    if (!state_->changed.wait_for(lock, absl::ToChronoMilliseconds(timeout),
                                  [&] { return state_->outcome.has_value(); })) {
      return absl::DeadlineExceededError("the look-up gets no answer");
    }
    state_->done = state_->outcome->ok();
    state_->logged = state_->outcome->status();
    state_->changed.notify_all();
    return state_->done ? *std::move(state_->outcome) : Outcome(state_->logged);
  }

  // From now on `listener` hears, on the other thread, of each new failure and of the success.
  void Continue(std::function<void(Outcome)> listener) {
    const std::lock_guard lock(state_->mutex);
    state_->listener = std::move(listener);
    state_->changed.notify_all();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::optional<Outcome> outcome;
    absl::Status logged;
    std::function<void(Outcome)> listener;
    bool done = false;
  };

  static void Run(const std::shared_ptr<State>& state, const std::function<Outcome()>& attempt) {
    const absl::Duration start = Uptime();
    while (true) {
      Outcome outcome = attempt();
      std::unique_lock lock(state->mutex);
      state->outcome = std::move(outcome);
      state->changed.notify_all();
      state->changed.wait(lock, [&] { return state->done || state->listener; });
      if (state->done) return;
      const absl::Status status = state->outcome->status();
      if (status.ok()) return state->listener(*std::move(state->outcome));
      if (std::exchange(state->logged, status) != status) state->listener(status);
      const absl::Duration pause =
          std::clamp((Uptime() - start) / 20, absl::Seconds(1), absl::Minutes(1));
      if (state->changed.wait_for(lock, absl::ToChronoMilliseconds(pause),
                                  [&] { return state->done; })) {
        return;
      }
    }
  }

  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace mlbpf
