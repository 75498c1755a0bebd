// `mlbpf inspect --core`.
#include <csignal>
#include <filesystem>

#include "gmock/gmock.h"
#include "tests/support/inventories.h"
#include "tests/support/long_form.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::inspect_core_test {
namespace {

using testing::HasSubstr;

std::string Gcore(pid_t pid, const TempDir& directory) {
  RunTool({"env", "DEBUGINFOD_URLS=", "gcore", "-o", directory / "core", std::to_string(pid)});
  return directory / ("core." + std::to_string(pid));
}

void ExpectSameAnswer(const Report& live, const Report& core) {
  ASSERT_EQ(core.status, 23) << core.out << core.err;
  for (const char* key : {"pid", "command", "exe"})
    EXPECT_EQ(core.process()[key], live.process()[key]);
  const auto lost = [](const Report& report) {
    return CertainlyLost(GroupOf(report.process(), "shop::Voucher"));
  };
  EXPECT_NEAR(lost(core), lost(live), 10);
  const Json& ours = core.process()["inventory"];
  const Json& theirs = live.process()["inventory"];
  for (const char* key : {"root", "module", "container", "element"})
    EXPECT_EQ(ours["holders"][0][key], theirs["holders"][0][key]);
  for (const char* figure : {"/holders/0/retained_bytes", "/memory/in_use_bytes",
                             "/memory/free_bytes", "/memory/trimmable_bytes", "/judged_share"}) {
    const double expected = theirs[Json::json_pointer(figure)];
    EXPECT_NEAR(ours[Json::json_pointer(figure)].get<double>(), expected, 0.03 * expected)
        << figure;
  }
}

TEST(InspectCore, FromGcoreGivesTheAnswerOfItsProcess) {
  const int count = ShortOrLong(10000, 40000);
  const Shop shop({Program("inspect/shop")}, count, count, 3);
  const TempDir scratch;
  const Report live = Inspect(shop.pid());
  ExpectSameAnswer(live, Inspect({"--core", Gcore(shop.pid(), scratch)}));
}

// Where the machine hands its cores to a program, this test has none from the kernel.
TEST(InspectCore, FromTheKernelGivesItToo) {
  const TempDir scratch;
  const bool is_local = ReadFile("/proc/sys/kernel/core_pattern").value_or("").starts_with("core");
  Shop shop({"sh", "-c", R"(cd "$0" && ulimit -c unlimited && exec "$@")", scratch.path(),
             Program("inspect/shop")},
            10000, 10000, 3);
  const Report live = Inspect(shop.pid());
  if (is_local) {
    shop.Signal(SIGABRT);
    EXPECT_EQ(shop.Wait().status, 128 + SIGABRT);
  } else {
    Gcore(shop.pid(), scratch);
  }
  const std::string core = std::filesystem::directory_iterator(scratch.path())->path();
  ExpectSameAnswer(live, Inspect({"--core", core}));

  // Whatever is missing could hold the only pointer to any block.
  for (const uintmax_t size : {std::filesystem::file_size(core) - 20000, uintmax_t{40} << 20,
                               uintmax_t{1} << 20, uintmax_t{3000}, uintmax_t{100}, uintmax_t{0}}) {
    std::filesystem::resize_file(core, size);
    const Report cut = Inspect({"--core", core});
    EXPECT_THAT(cut.status, testing::AnyOf(0, 125)) << size;
    EXPECT_THAT(cut.out + cut.err, testing::ContainsRegex("cut short|not an ELF core")) << size;
    EXPECT_THAT(cut.out, testing::Not(HasSubstr("no leaks")));
    if (cut.status == 0) {
      EXPECT_LT(cut.process()["inventory"]["judged_share"], 1);
    }
  }
}

TEST(InspectCore, TakesNamesOnlyFromTheSameBuild) {
  const TempDir scratch;
  const TempDir sysroot;
  std::filesystem::copy(Program("inspect/shop"), scratch / "shop");
  const std::string core = Gcore(Shop({scratch / "shop"}, 1000, 1000, 0).pid(), scratch);
  std::filesystem::rename(scratch / "shop", sysroot / "shop");
  std::filesystem::copy(Program("inspect/holders"), scratch / "shop");

  const Report nameless = Inspect({"--core", core});
  EXPECT_EQ(nameless.status, 23);
  EXPECT_THAT(nameless.out, HasSubstr("--sysroot has no matching " + scratch / "shop"));
  EXPECT_GE(CertainlyLostOfSize(nameless.process(), 1040, 1064), 990);
  const Report named = Inspect({"--core", core, "--sysroot", sysroot.path()});
  EXPECT_GE(CertainlyLost(GroupOf(named.process(), "shop::Voucher")), 990);
  EXPECT_EQ(named.process()["inventory"]["holders"][0]["root"], "g_baskets");
  EXPECT_EQ(Inspect({"--core", core, "-o", core}).status, 2);
}

TEST(InspectCore, AccusesNobodyOfWhatItLeavesOut) {
  Child target({Program("inspect/awkward"), "secret"});
  target.AwaitStep();
  const TempDir scratch;
  const Report report = Inspect({"--core", Gcore(target.pid(), scratch)});
  EXPECT_EQ(report.status, 0) << report.out;
  EXPECT_THAT(report.out, HasSubstr("memory that the core leaves out"));
}

TEST(InspectCore, SaysWhyAFileIsNone) {
  EXPECT_THAT(Inspect({"--core", Mlbpf()}).err, HasSubstr("it is not an ELF core file"));
  EXPECT_THAT(Inspect({"--core", "/"}).err, HasSubstr("it is not a regular file"));
  EXPECT_THAT(Inspect({"--core", "/no/such/core"}).err, HasSubstr("/no/such/core"));
}

TEST(CrossCompiledCore, OfMipsInBothByteOrders) {
  for (const auto& [processor, link] : {std::pair<std::string, std::string>("mips", "-static"),
                                        {"mips", "-pie"},
                                        {"mipsel", "-no-pie"}}) {
    SCOPED_TRACE(processor + link);
    const TempDir scratch;
    const std::string libraries = "/usr/" + processor + "-linux-gnu";
    const std::string core = CoreOfEmulatedShop({processor + "-linux-gnu-g++", "-fPIE", link},
                                                {"qemu-" + processor, "-L", libraries}, scratch);
    std::filesystem::copy(libraries + "/lib", scratch / "lib",
                          std::filesystem::copy_options::recursive);
    const Report report = Inspect({"--core", core, "--sysroot", scratch.path(), "--contents"});
    ASSERT_EQ(report.status, 23) << report.out << report.err;
    // At low addresses, plain numbers look like pointers too.
    EXPECT_NEAR(CertainlyLost(GroupOf(report.process(), "shop::Voucher")), 490, 10);
    EXPECT_LE(CertainlyLostOfSize(report.process()), 1000);
    EXPECT_THAT(
        report.out,
        testing::ContainsRegex("by g_baskets, a std::unordered_map of (69[0-9]|700) shop::Basket"));
    EXPECT_THAT(report.out, HasSubstr("SECRET-0123456789"));
  }
}

}  // namespace
}  // namespace mlbpf::test::inspect_core_test
