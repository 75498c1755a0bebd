#include "base/task_queue.h"

#include <poll.h>

#include <thread>

#include "gtest/gtest.h"

namespace mlbpf {
namespace {

TEST(TaskQueue, RunsAJobOnTheTakersThreadAndRefusesItOnceClosed) {
  TaskQueue queue;
  std::thread::id ran_on;
  const auto call = [&] {
    return queue.Call([&] {
      ran_on = std::this_thread::get_id();
      return absl::NotFoundError("its result");
    });
  };
  const auto is_readable = [&](int wait_ms) {
    pollfd wake = {queue.fd(), POLLIN};
    return poll(&wake, 1, wait_ms) == 1;
  };
  std::future<absl::Status> first = std::async(std::launch::async, call);
  ASSERT_TRUE(is_readable(-1));
  queue.Take().at(0)();
  EXPECT_EQ(first.get().message(), "its result");
  EXPECT_EQ(ran_on, std::this_thread::get_id());
  EXPECT_FALSE(is_readable(0));

  std::future<absl::Status> second = std::async(std::launch::async, call);
  ASSERT_TRUE(is_readable(-1));
  queue.Close();
  EXPECT_TRUE(absl::IsUnavailable(second.get()));
  EXPECT_TRUE(absl::IsUnavailable(call()));
}

}  // namespace
}  // namespace mlbpf
