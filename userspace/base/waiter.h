// How the collector's thread waits for work on other threads.
#pragma once

#include <functional>

#include "base/worker_pool.h"

namespace mlbpf {

struct Waiter {
  std::function<void()> meanwhile;  // Called every few milliseconds. May be null.

  template <typename T>
  bool Await(const std::future<T>& future, absl::Duration deadline) const {
    while (meanwhile && !IsReadyBy(future, std::min(deadline, Uptime() + absl::Milliseconds(2))) &&
           Uptime() < deadline) {
      meanwhile();
    }
    return IsReadyBy(future, deadline);
  }
};

}  // namespace mlbpf
