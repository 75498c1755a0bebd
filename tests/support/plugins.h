// A program that overwrites its plugin and loads it again, for the host and for guests.
#pragma once

#include "gtest/gtest.h"
#include "tests/support/capture.h"

namespace mlbpf::test {

// With this, the plugin must carry probes.
inline const Command kPluginsResource = {"--resource", "sums:open=calculate,close=forget"};

inline Command ReloadsPlugin(const std::string& pace, const std::string& file) {
  const std::string first = Program("guest/libfirst_version.so");
  const std::string second = Program("guest/libsecond_version.so");
  return {Program("guest/reloads_plugin"), pace, file, first, second, first, second};
}

// `catch_up` returns once the tracer has dealt with all loads so far.
inline void ExpectRightResultsWhileStepping(Child& host, const std::string& untraced,
                                            const std::function<void()>& catch_up) {
  for (int step = 0; step < 8; ++step) {
    catch_up();
    host.Step();
    host.AwaitStep();
  }
  const Outcome traced = host.Wait();
  EXPECT_EQ(traced.status, 0);
  EXPECT_EQ(traced.out, untraced);
}

}  // namespace mlbpf::test
