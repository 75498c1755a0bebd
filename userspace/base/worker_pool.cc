#include "base/worker_pool.h"

#include <utility>

namespace mlbpf {
namespace {

constexpr absl::Duration kLongJob = absl::Milliseconds(250);

}  // namespace

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WorkerPool::Queue(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back(std::move(job));
  AddThreadIfNeeded();
  changed_.notify_all();
}

// While jobs are queued, one thread is idle to take the next.
void WorkerPool::AddThreadIfNeeded() {
  if (!jobs_.empty() && threads_.size() == started_.size() && threads_.size() < most_threads_) {
    threads_.emplace_back([this] { Work(); });
  }
}

absl::Duration WorkerPool::NextStart() const {
  if (started_.size() < at_once_) return absl::ZeroDuration();
  return *std::prev(started_.end(), static_cast<ptrdiff_t>(at_once_)) + kLongJob;
}

void WorkerPool::Work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (jobs_.empty()) {
      changed_.wait(lock);
      continue;
    }
    if (const absl::Duration wait = NextStart() - Uptime(); wait > absl::ZeroDuration()) {
      changed_.wait_for(lock, absl::ToChronoNanoseconds(wait));
      continue;
    }
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    const auto started = started_.insert(Uptime());
    AddThreadIfNeeded();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    started_.erase(started);
    changed_.notify_all();
  }
}

}  // namespace mlbpf
