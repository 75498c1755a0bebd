#include "collector/background_scan.h"

#include <utility>

#include "base/clock.h"

namespace mlbpf {

BackgroundScan::~BackgroundScan() {
  if (is_pending()) reading_->is_cancelled = true;
}

void BackgroundScan::Start(WorkerPool& workers, std::shared_ptr<HeapReadJob> reading) {
  reading_ = std::move(reading);
  done_ = workers.Submit([reading = reading_] { ReadHeap(*reading); });
  started_ = Uptime();
}

void BackgroundScan::Await(const Waiter& waiter, absl::Duration timeout) const {
  if (is_pending() && last_elapsed_ < timeout) waiter.Await(done_, started_ + timeout);
}

std::shared_ptr<HeapReadJob> BackgroundScan::Take() {
  last_elapsed_ = reading_->elapsed;
  cpu_seconds_ = reading_->cpu_seconds;
  is_late_ = false;
  done_ = {};
  return std::exchange(reading_, nullptr);
}

}  // namespace mlbpf
