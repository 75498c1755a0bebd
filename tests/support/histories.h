// What the tests of histories share: a known workload, and the commands that read its snapshots.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/support/capture.h"

namespace mlbpf::test {

inline Outcome RunMlbpf(const Command& arguments) { return Execute(Command{Mlbpf()} + arguments); }

// What a command prints with `--json -`. Findings and failed checks are no failure here.
inline Json JsonOf(const Command& arguments) {
  const Outcome outcome = RunMlbpf(arguments + Command{"--json", "-"});
  if (outcome.out.empty()) throw std::runtime_error(outcome.err);
  return Json::parse(outcome.out);
}

class HistoryTest : public testing::Test {
 protected:
  // Adds one snapshot: the end of history/shop after the work that `letters` name.
  void Record(const std::string& letters, const Command& options = {},
              const std::string& program = Program("history/shop")) {
    const Outcome outcome = RunMlbpf(Command{"run", "-o", history_, "--fail-on", "none"} + options +
                                     Command{"--", program, letters});
    if (outcome.status != 0) throw std::runtime_error(outcome.err);
  }

  std::string At(const std::string& when) const { return history_ + "@" + when; }

  std::vector<int64_t> Numbers() const {
    const Json list = JsonOf({"history", history_});
    std::vector<int64_t> numbers;
    for (const Json& snapshot : list.at("snapshots")) numbers.push_back(snapshot.at("snapshot"));
    return numbers;
  }

  TempDir scratch_;
  std::string history_ = scratch_ / "shop.mlbpf";
};

}  // namespace mlbpf::test
