// Runs jobs on other threads. A few run at once, and a job that takes long stops counting as one of
// those, so that it holds up no other.
//
//   std::future<int> answer = pool.Submit([] { return Slow(); });
//   if (IsReadyBy(answer, Uptime() + absl::Seconds(1))) Use(answer.get());
//
// A future may be dropped without waiting, so a job must own or outlive all that it uses.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "base/clock.h"

namespace mlbpf {

class WorkerPool {
 public:
  // Threads are started when they are needed, and stay.
  WorkerPool(size_t at_once, size_t most_threads)
      : at_once_(at_once), most_threads_(most_threads) {}
  // Drops the jobs that have not started, and waits for the others.
  ~WorkerPool();

  template <typename Job>
  std::future<std::invoke_result_t<Job>> Submit(Job job) {
    auto task = std::make_shared<std::packaged_task<std::invoke_result_t<Job>()>>(std::move(job));
    auto result = task->get_future();
    Queue([task] { (*task)(); });
    return result;
  }

 private:
  void Queue(std::function<void()> job);
  void AddThreadIfNeeded();
  // When another job may start, given those that are running.
  absl::Duration NextStart() const;
  void Work();

  const size_t at_once_;
  const size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  std::multiset<absl::Duration> started_;  // Of the running jobs.
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

// Waits until `deadline` at most, which is on the clock of Uptime() and may be infinite.
template <typename T>
bool IsReadyBy(const std::future<T>& future, absl::Duration deadline) {
  if (deadline == absl::InfiniteDuration()) future.wait();
  const absl::Duration left = std::clamp(deadline - Uptime(), {}, absl::Hours(24));
  return future.wait_for(absl::ToChronoNanoseconds(left)) == std::future_status::ready;
}

template <typename T>
bool IsReady(const std::future<T>& future) {
  return IsReadyBy(future, absl::ZeroDuration());
}

}  // namespace mlbpf
