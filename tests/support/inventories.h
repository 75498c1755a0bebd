// Runs `mlbpf inspect`, and reads the inventories in a JSON report.
//
//   const Report report = Inspect(target.pid());
//   EXPECT_GE(CertainlyLost(GroupOf(report.process(), "shop::Voucher")), 990);
#pragma once

#include <cstdint>
#include <string>

#include "tests/support/capture.h"

namespace mlbpf::test {

// `launcher` goes before mlbpf's own command.
Report Inspect(const Command& arguments, const Command& launcher = {});
Report Inspect(pid_t pid, const Command& options = {});

// Throws if no group has that type.
Json GroupOf(const Json& process, const std::string& type);
// Definitely and indirectly lost blocks, or 0 if the group is uncertain.
int64_t CertainlyLost(const Json& group);
// The same over all groups whose blocks have a size within those bounds.
int64_t CertainlyLostOfSize(const Json& process, int64_t least = 0, int64_t most = INT64_MAX);
// Throws if no holder has that root.
Json HolderOf(const Json& process, const std::string& root);

// The shop of tests/programs/inspect, once it is ready. `program` may start with a loader.
class Shop : public Child {
 public:
  Shop(const Command& program, int vouchers, int baskets, int threads);

  // Sends the line, and gives the bytes that glibc then counts as free.
  int64_t Ask(const std::string& line = "");
};

// Lets the shop, built by `compiler`, abort under `emulator` in `directory`, and gives its core.
std::string CoreOfEmulatedShop(const Command& compiler, const Command& emulator,
                               const TempDir& directory);

}  // namespace mlbpf::test
