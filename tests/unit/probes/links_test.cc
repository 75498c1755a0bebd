#include "probes/links.h"

#include "gtest/gtest.h"

namespace mlbpf {
namespace {

// To the kernel these pids mean everyone, so only a fake may ever be offered them.
TEST(MakeLinks, RefusesPidsBelowOneBeforeAnySystemCall) {
  for (const LinkMethod method : {LinkMethod::kMulti, LinkMethod::kPerf}) {
    for (const pid_t pid : {-1, 0, 1}) {
      int calls = 0;
      const auto fake_kernel = [&](long, std::array<long, 5>) {
        ++calls;
        errno = ENOSYS;
        return -1L;
      };
      const absl::Status status =
          MakeLinks({.method = method, .anchor = pid, .points = {{}}}, fake_kernel).status();
      EXPECT_EQ(calls, pid < 1 ? 0 : 1) << pid;
      EXPECT_EQ(absl::IsInvalidArgument(status), pid < 1) << status;
    }
  }
}

}  // namespace
}  // namespace mlbpf
