// How a benchmark says whether a figure meets its target.
#pragma once

#include <cstdio>
#include <string>

namespace mlbpf::test {

class Targets {
 public:
  void Check(bool met, const std::string& figure) {
    printf("  %s: %s\n", figure.c_str(), met ? "ok" : "MISSED");
    fflush(stdout);
    missed_ |= !met;
  }
  int status() const { return missed_ ? 1 : 0; }

 private:
  bool missed_ = false;
};

}  // namespace mlbpf::test
