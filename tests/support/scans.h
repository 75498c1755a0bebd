// Scans running processes on demand, and fails the test if a scan accuses a healthy block.
#pragma once

#include <csignal>
#include <fstream>
#include <iostream>
#include <string>

#include "gmock/gmock.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test {

class Scans {
 public:
  explicit Scans(const Command& targets)
      : attachment_(targets + Command{"--json-lines", scratch_ / "lines"}),
        lines_(scratch_ / "lines") {}

  // The processes of a new snapshot. Blocks may be lost only in the function `leak`.
  Json Next(const std::string& leak = "") {
    attachment_.mlbpf().Signal(SIGUSR1);
    std::string line;
    Await("a snapshot", [&] {
      std::string part;
      lines_.clear();
      std::getline(lines_, part);
      line += part;
      return !lines_.eof();
    });
    const Json processes = Json::parse(line)["processes"];
    for (const Json& process : processes) {
      ++made_;
      judged_ += HasVerdicts(process) && process["scan_note"].is_null();
      for (const Json& site : LeakingSites(process)) {
        EXPECT_THAT(Functions(site["stack"]), ::testing::Contains(leak)) << site["verdicts"];
      }
    }
    return processes;
  }

  bool NineInTenAreJudged() const { return judged_ * 10 >= made_ * 9; }

  void ExpectNineInTenJudged() const {
    std::cout << judged_ << " of " << made_ << " scans gave verdicts\n";
    EXPECT_GE(made_, 10);
    EXPECT_GE(judged_ * 10, made_ * 9);
  }

 private:
  TempDir scratch_;
  Attachment attachment_;
  std::ifstream lines_;
  int made_ = 0;
  int judged_ = 0;
};

}  // namespace mlbpf::test
