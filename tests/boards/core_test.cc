// The cores of the boards' processors. The end-to-end tests have those of 32-bit MIPS.
#include "gmock/gmock.h"
#include "tests/support/inventories.h"

namespace mlbpf::test::core_test {
namespace {

TEST(BoardCore, OfEach64BitProcessorIsInspected) {
  for (const auto& [triplet, emulator] :
       {std::pair<std::string, std::string>("aarch64-linux-gnu", "qemu-aarch64"),
        {"mips64el-linux-gnuabi64", "qemu-mips64el"}}) {
    const TempDir scratch;
    const std::string core = CoreOfEmulatedShop({triplet + "-g++", "-static"}, {emulator}, scratch);
    const Report report = Inspect({"--core", core, "--sysroot", scratch.path()});
    ASSERT_EQ(report.status, 23) << triplet << report.out << report.err;
    EXPECT_NEAR(CertainlyLost(GroupOf(report.process(), "shop::Voucher")), 498, 2);
    EXPECT_THAT(
        report.out,
        testing::ContainsRegex("by g_baskets, a std::unordered_map of (69[0-9]|700) shop::Basket"));
  }
}

}  // namespace
}  // namespace mlbpf::test::core_test
