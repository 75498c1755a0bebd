// Two new network namespaces, joined by a pair of virtual cables. The test moves into one for good,
// so it must be InOwnPidNamespace(), and the other stands for a machine far away.
#pragma once

#include <sched.h>
#include <unistd.h>

#include <stdexcept>
#include <string>

#include "tests/support/toolchain.h"

namespace mlbpf::test {

class OtherMachine {
 public:
  static constexpr char kOwnAddress[] = "192.0.2.1";

  OtherMachine() {
    if (getpid() != 1 || unshare(CLONE_NEWNET) != 0) {
      throw std::runtime_error("cannot have a network namespace of its own");
    }
    holder_.AwaitOutput("ready");
    RunTool({"ip", "link", "add", "near", "type", "veth", "peer", "name", "far", "netns",
             std::to_string(holder_.pid())});
    const std::string up = "ip address add $1/24 dev $0 && ip link set $0 up && ip link set lo up";
    RunTool({"sh", "-c", up, "near", kOwnAddress});
    RunTool(Launcher() + Command{"sh", "-c", up, "far", "192.0.2.2"});
  }

  // Goes before a command that is to run there.
  Command Launcher() const { return {"nsenter", "--net", "-t", std::to_string(holder_.pid())}; }

 private:
  Child holder_{{"unshare", "--net", "sh", "-c", "echo ready; exec cat"}};
};

}  // namespace mlbpf::test
