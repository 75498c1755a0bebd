// A running untidy/forks_workers. It has a C library of its own, because any other tracer's probes
// on the same file would change when the kernel clears a worker's breakpoints.
#pragma once

#include <filesystem>

#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {

class ForkingParent : private TempDir, public Child {
 public:
  ForkingParent() : Child(CommandWithLibcIn(*this)) { AwaitStep(); }

  void RunJob(bool forks_twice = false) {
    Send(forks_twice ? "d" : "\n");
    AwaitStep();
  }

 private:
  static Command CommandWithLibcIn(const TempDir& directory) {
    std::filesystem::copy_file(kLibc, directory / "libc.so.6");
    return {"env", "LD_LIBRARY_PATH=" + directory.path(), Program("untidy/forks_workers")};
  }
};

}  // namespace mlbpf::test
