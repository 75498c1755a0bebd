// `mlbpf inspect` on processes that are already large.
#include <csignal>
#include <filesystem>
#include <iostream>

#include "gmock/gmock.h"
#include "tests/support/debian_libraries.h"
#include "tests/support/inventories.h"
#include "tests/support/long_form.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/servers.h"
#include "tests/support/tmux.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::inspect_test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const Command kOnJemalloc = {"env", "LD_PRELOAD=libjemalloc.so.2"};

// Where nm puts a variable.
uint64_t AddressOf(const std::string& program, const std::string& variable) {
  for (const std::string& line : RunTool({"nm", program})) {
    if (line.ends_with(" " + variable)) return std::stoull(line, nullptr, 16);
  }
  return 0;
}

// The result is the first holder.
Json ExpectShopIsExplained(const Command& program, int count) {
  Shop shop(program, count, count, 3);
  const Report report = Inspect(shop.pid());
  const Json& inventory = report.process()["inventory"];
  EXPECT_EQ(report.status, 23) << report.out;
  const int64_t lost = CertainlyLost(GroupOf(report.process(), "shop::Voucher"));
  const int64_t free_bytes = shop.Ask();
  std::cout << lost << " of " << count << " vouchers, " << inventory["memory"]["free_bytes"]
            << " bytes free against " << free_bytes << "\n";
  EXPECT_GE(lost, 0.99 * count);
  EXPECT_LE(lost, count);
  EXPECT_LE(CertainlyLostOfSize(report.process()), 2 * count) << report.out;
  EXPECT_NEAR(inventory["memory"]["free_bytes"].get<double>(), free_bytes, 0.05 * free_bytes);
  EXPECT_GE(inventory["judged_share"], 0.98);
  EXPECT_THAT(inventory["allocators"], ElementsAre("glibc"));
  EXPECT_EQ(report.process()["coverage"], "counters");
  EXPECT_THAT(report.out,
              ContainsRegex("resident, 1 problem\n  .* in use .* lost .* free in the allocator"));
  EXPECT_THAT(report.out, ContainsRegex("\nLEAK  [0-9.]+ MiB in [0-9,]+ shop::Voucher, nothing "
                                        "points to them\n  indirectly lost: .* text blocks"));
  EXPECT_THAT(report.out, ContainsRegex("HELD  .* a std::unordered_map of [0-9,]+ shop::Basket"));
  EXPECT_THAT(report.out,
              ContainsRegex("FRAGMENTED  .* free but resident; malloc_trim would give back"));
  EXPECT_THAT(*ReadFile("/proc/" + std::to_string(shop.pid()) + "/maps"),
              Not(HasSubstr("[uprobes]")));
  EXPECT_GE(inventory["holders"][0]["retained_bytes"], 0.99 * 3000 * count);
  return inventory["holders"][0];
}

TEST(Inspect, ExplainsABusyServer) {
  const Json holder = ExpectShopIsExplained({Program("inspect/shop")}, 40000);
  EXPECT_EQ(holder["root"], "g_baskets");
  EXPECT_EQ(holder["module"], Program("inspect/shop"));
}

TEST(Inspect, ExplainsItStripped) {
  const std::string root =
      ExpectShopIsExplained({Program("inspect/shop_stripped")}, ShortOrLong(10000, 40000))["root"];
  ASSERT_THAT(root, testing::StartsWith("shop_stripped+0x"));
  EXPECT_EQ(std::stoull(root.substr(root.find('+') + 1), nullptr, 16),
            AddressOf(Program("inspect/shop"), "g_baskets"));
}

TEST(Inspect, ExplainsItOnEachGlibc) {
  const std::string root = UnpackedPackages(
      "cxx-bullseye", {"libc6", "libc6-dev", "linux-libc-dev", "libstdc++-10-dev", "libgcc-10-dev"},
      "bullseye");
  const std::string libraries = root + "/usr/lib/x86_64-linux-gnu";
  const TempDir scratch;
  // A build against the oldest library loads on all of them.
  const std::string shop = Compile(
      {"g++", "-O1", "--sysroot=" + root, "-B" + libraries, "-nostdinc++", "-isystem",
       root + "/usr/include/c++/10", "-isystem", root + "/usr/include/x86_64-linux-gnu/c++/10",
       "-I" + SourcePath("tests/programs"), "-nodefaultlibs"},
      "inspect/shop.cc", scratch / "shop",
      {root + "/usr/lib/gcc/x86_64-linux-gnu/10/libstdc++.a",
       root + "/usr/lib/gcc/x86_64-linux-gnu/10/libgcc_eh.a",
       root + "/lib/x86_64-linux-gnu/libpthread.so.0", "-L" + libraries,
       root + "/lib/x86_64-linux-gnu/libc.so.6",
       root + "/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", "-lc_nonshared", "-lgcc",
       "-Wl,--allow-shlib-undefined"});
  for (const char* suite : kDebianSuites) {
    SCOPED_TRACE(suite);
    EXPECT_EQ(
        ExpectShopIsExplained(OnGlibcOf(suite) + Command{shop}, ShortOrLong(10000, 40000))["root"],
        "g_baskets");
  }
}

TEST(Inspect, SaysWhatMallocTrimGivesBack) {
  Shop shop({Program("inspect/shop")}, 10000, 10000, 0);
  const Json before = Inspect(shop.pid()).process();
  shop.Ask("trim");
  const Json after = Inspect(shop.pid()).process();
  const double freed =
      before["os"]["anon_bytes"].get<double>() - after["os"]["anon_bytes"].get<double>();
  EXPECT_GT(freed, 5e6);
  EXPECT_NEAR(before["inventory"]["memory"]["trimmable_bytes"].get<double>(), freed, 0.05 * freed);
  EXPECT_LT(after["inventory"]["memory"]["trimmable_bytes"], 0.05 * freed);
  double sum = 0;
  for (const char* part : {"in_use_bytes", "free_bytes", "stack_bytes", "other_bytes"})
    sum += after["inventory"]["memory"][part].get<double>();
  EXPECT_NEAR(sum, after["os"]["anon_bytes"].get<double>(), 0.02 * sum);
}

TEST(Inspect, TellsHolesFromADenseHeap) {
  const Report sparse = Trace({}, {Program("inspect/bursts"), "1000"});
  EXPECT_THAT(
      sparse.err,
      ContainsRegex("FRAGMENTED  4[6-9] MiB free but resident; malloc_trim would give back 4[0-9] "
                    "MiB\n.* arenas of threads.*MALLOC_ARENA_MAX.*\n.* pinned by .* from burst"));
  EXPECT_EQ(sparse.status, 0);
  EXPECT_THAT(Trace({}, {Program("inspect/bursts"), "1"}).err, Not(HasSubstr("FRAGMENTED")));
}

void ExpectPlantedLoss(const Command& command, const std::string& allocator) {
  SCOPED_TRACE(testing::PrintToString(command));
  Child target(command + Command{"4000"});
  target.AwaitStep();
  const Report report = Inspect(target.pid());
  EXPECT_EQ(report.status, 23) << report.out;
  EXPECT_THAT(report.process()["inventory"]["allocators"], testing::Contains(allocator));
  EXPECT_GE(CertainlyLostOfSize(report.process(), 777, 896), 3950) << report.out;
  EXPECT_GE(CertainlyLostOfSize(report.process(), 55, 76), 3950);
  EXPECT_LE(CertainlyLostOfSize(report.process()), 8000);
  EXPECT_GE(report.process()["inventory"]["judged_share"], 0.95);
}

TEST(Inspect, FindsALossWithEachWalker) {
  for (const char* build : {"planted", "planted_32", "planted_stripped", "planted_32_stripped"}) {
    ExpectPlantedLoss({Program(std::string("inspect/") + build)}, "glibc");
  }
  ExpectPlantedLoss(OnGlibcOf("sid") + Command{Program("inspect/planted")}, "glibc");
  ExpectPlantedLoss(kOnJemalloc + Command{Program("inspect/planted")}, "jemalloc");
  const std::string older = UnpackedPackages("jemalloc-bullseye", {"libjemalloc2"}, "bullseye");
  ExpectPlantedLoss({"env", "LD_PRELOAD=" + older + "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2",
                     Program("inspect/planted")},
                    "jemalloc");
  const TempDir scratch;
  for (const Command& flags : {Command{}, {"-static", "-s"}}) {
    const Command compiler =
        Command{"musl-gcc", "-O1", "-fno-builtin", "-I" + SourcePath("tests/programs")} + flags;
    ExpectPlantedLoss({Compile(compiler, "inspect/planted.c", scratch / "musl")}, "musl");
  }
}

TEST(Inspect, ProvesALossOfManySizesAsAWhole) {
  Child target({Program("inspect/awkward"), "sizes"});
  target.AwaitStep();
  const Report report = Inspect(target.pid());
  EXPECT_EQ(report.status, 23);
  EXPECT_THAT(report.out,
              ContainsRegex("LEAK  at least 1[56] MiB in 9[0-9][0-9] blocks of many sizes"));
  EXPECT_EQ(CertainlyLostOfSize(report.process()), 0);
}

TEST(Inspect, WalksAJemallocThatHasOnlyLargeBlocks) {
  Child target(kOnJemalloc +
               Command{"MALLOC_CONF=tcache:false", Program("inspect/awkward"), "large"});
  target.AwaitStep();
  EXPECT_GE(CertainlyLostOfSize(Inspect(target.pid()).process(), 50000), 990);
}

TEST(Inspect, FindsALossInRedisAndWhoHoldsItsKeys) {
  const Redis redis({"--loadmodule", Program("allocators/libleaky_module.so")});
  redis.Call({"-r", "2000", "LEAKY.LOSE"});
  const Child load(
      redis.Load({"-l", "-t", "set", "-n", "10000000", "-r", "500000", "-d", "100", "-P", "16"}));
  Await("keys", [&] { return std::stoi(redis.Call({"DBSIZE"})) > 100000; });
  const Report report = Inspect(redis.pid());
  const int64_t lost = CertainlyLostOfSize(report.process(), 896, 896);
  std::cout << lost << " of 2000 blocks\n";
  EXPECT_GE(lost, 1900) << report.out;
  EXPECT_EQ(CertainlyLostOfSize(report.process()), lost) << report.out;
  const Json& inventory = report.process()["inventory"];
  EXPECT_EQ(inventory["holders"][0]["root"], "server") << report.out;
  EXPECT_GE(inventory["holders"][0]["retained_bytes"],
            0.7 * inventory["memory"]["in_use_bytes"].get<double>())
      << report.out;
}

TEST(Inspect, NamesAnAllocatorThatItCannotWalk) {
  for (const auto& [name, library] :
       {std::pair("tcmalloc", "libtcmalloc_minimal.so.4"), {"mimalloc", "libmimalloc.so"}}) {
    Child target({"env", std::string("LD_PRELOAD=") + library, Program("inspect/planted")});
    target.AwaitStep();
    const Report report = Inspect(target.pid());
    EXPECT_EQ(report.status, 125);
    EXPECT_THAT(report.out, HasSubstr(name + std::string(" was not walked")));
    EXPECT_THAT(report.out, Not(HasSubstr("no leaks")));
    EXPECT_LT(report.process()["inventory"]["judged_share"], 0.5);
  }
}

TEST(Inspect, RanksHoldersAndNamesTheirContainers) {
  Child target({Program("inspect/holders")});
  target.AwaitStep();
  const Report report = Inspect(target.pid(), {"--all"});
  const Json& inventory = report.process()["inventory"];
  const std::vector<std::tuple<std::string, std::string, std::string, int>> expected = {
      {"app::registry", "std::map", "Thing<5000>", 5000},
      {"g_vector", "array", "Thing<4000>", 4000},
      {"g_list", "list", "Thing<3000>", 3000},
      {"g_array", "array", "Thing<2000>", 2000},
      {"g_texts", "array", "text blocks of 1,000 bytes", 1000}};
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto& [root, container, element, size] = expected[i];
    const Json& holder = inventory["holders"][i];
    EXPECT_EQ(holder["root"], root) << report.out;
    EXPECT_EQ(holder["container"], container) << root;
    EXPECT_EQ(holder["element"], element);
    EXPECT_NEAR(holder["elements"].get<int>(), 1000, 20) << root;
    EXPECT_NEAR(holder["retained_bytes"].get<double>(), 1000 * size, 100000) << root;
  }
  EXPECT_THAT(inventory["holders"][0]["path"], ElementsAre("Registry"));
  EXPECT_EQ(HolderOf(report.process(), "g_deque")["element"], "Thing<500>");
  EXPECT_EQ(HolderOf(report.process(), "g_values")["element"], "Thing<200>[]");
  // Either of these two would keep their objects alone.
  EXPECT_LT(HolderOf(report.process(), "g_left")["retained_bytes"], 10000);
  EXPECT_LT(HolderOf(report.process(), "g_right")["retained_bytes"], 10000);
  EXPECT_EQ(inventory["shared_holders"][0]["retained_blocks"], 1000);
  EXPECT_THAT(report.out,
              ContainsRegex("HELD  8.6 MiB by g_(left|right) together with g_(left|right)"));

  const Json cycles = GroupOf(report.process(), "Cycle");
  EXPECT_GE(CertainlyLost(cycles), 1990);
  EXPECT_NEAR(cycles["verdicts"]["definitely_lost"]["blocks"].get<int>(), 1000, 5);
}

TEST(Inspect, PrintsContentsOnlyWhenAskedAndStoresNone) {
  Shop shop({Program("inspect/shop")}, 1000, 10, 0);
  const TempDir scratch;
  const Report report = Inspect(shop.pid(), {"--contents", "-o", scratch / "history"});
  EXPECT_THAT(report.out,
              ContainsRegex("0x[0-9a-f]+  \"SECRET-0123456789-abcdefghijklmnop\\\\000"));
  EXPECT_TRUE(
      std::ranges::all_of(report.out, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
  for (const std::string& other : {report.json.dump(), *ReadFile(scratch / "history"),
                                   Execute({Mlbpf(), "report", scratch / "history", "--all"}).out,
                                   Inspect(shop.pid(), {"--all"}).out}) {
    EXPECT_THAT(other, Not(HasSubstr("SECRET")));
  }
}

TEST(Inspect, SuppressesATypeWithWhatItOwns) {
  Shop shop({Program("inspect/shop")}, 1000, 10, 0);
  const TempDir scratch;
  ASSERT_TRUE(WriteFile(scratch / "rules", "leak:^shop::Voucher$\n").ok());
  const Report report = Inspect(shop.pid(), {"--suppressions", scratch / "rules"});
  EXPECT_EQ(report.status, 0) << report.out;
  EXPECT_THAT(report.out, ContainsRegex("Suppressed: .* by leak:\\^shop::Voucher"));
  EXPECT_THAT(report.out, Not(HasSubstr("LEAK")));
  EXPECT_EQ(Inspect(shop.pid(), {"--error-exitcode", "7"}).status, 7);
  EXPECT_EQ(Inspect(shop.pid(), {"--fail-on", "none"}).status, 0);
}

TEST(Inspect, GoesIntoHistoriesDiffsAndExports) {
  Shop shop({Program("inspect/shop")}, 5000, 5000, 0);
  const TempDir scratch;
  const std::string history = scratch / "history";
  const Report first = Inspect(shop.pid(), {"-o", history, "--label", "before"});
  shop.Ask("grow");
  Inspect(shop.pid(), {"-o", history});
  const Outcome stored = Execute({Mlbpf(), "report", history + "@before", "--json", "-"});
  EXPECT_EQ(stored.status, 23);
  EXPECT_EQ(Json::parse(stored.out)["processes"][0]["inventory"], first.process()["inventory"]);

  const std::string diff = Execute({Mlbpf(), "diff", history + "@before", history}).out;
  EXPECT_THAT(diff,
              ContainsRegex("LEAKED  \\+5[01][0-9] KiB in \\+(49[0-9]|50[0-9]) shop::Voucher"));
  EXPECT_THAT(diff, ContainsRegex("HELD  \\+1.5 MiB by g_baskets, a std::unordered_map of "
                                  "\\+(49[0-9]|50[0-9]) shop::Basket"));
  EXPECT_THAT(diff, ContainsRegex("GREW  \\+1.4 MiB in \\+500 shop::Basket"));
  EXPECT_EQ(Execute({Mlbpf(), "diff", history + "@before", history, "--max-growth", "1M"}).status,
            23);
  EXPECT_EQ(Execute({Mlbpf(), "diff", history + "@before", history, "--max-growth", "3M"}).status,
            0);

  const auto exported = [&](const Command& options) {
    return Execute(Command{Mlbpf(), "export", history, "--format"} + options).out;
  };
  EXPECT_THAT(exported({"folded"}), ContainsRegex("shop;shop::Basket 165[0-9]{5}\n"));
  EXPECT_THAT(exported({"folded", "--weight", "lost"}),
              testing::AllOf(HasSubstr("shop;shop::Voucher "), Not(HasSubstr("Basket"))));
  EXPECT_THAT(exported({"massif"}), HasSubstr("shop::Basket"));
  EXPECT_THAT(exported({"html"}), HasSubstr("shop::Basket"));
  exported({"pprof", "-o", scratch / "profile.gz"});
  EXPECT_THAT(Execute({"zcat", scratch / "profile.gz"}).out, HasSubstr("shop::Basket"));
}

TEST(Inspect, AccusesNoAwkwardProgram) {
  for (const char* mode : {"none", "registers", "sbrk", "header", "shared", "packed", "blocked"}) {
    Child target({Program("inspect/awkward"), mode});
    target.AwaitStep();
    const Report report = Inspect(target.pid());
    EXPECT_EQ(report.status, 0) << mode << "\n" << report.out;
    EXPECT_EQ(report.process()["inventory"]["scanned"], true) << mode;
    if (mode == std::string("none")) {
      EXPECT_THAT(report.out, HasSubstr(" resident, no leaks\n"));
    } else if (mode == std::string("blocked")) {
      EXPECT_THAT(report.out, HasSubstr("main arena has left the program break"));
    } else if (mode == std::string("sbrk")) {
      EXPECT_LT(report.process()["inventory"]["judged_share"], 0.99);
    }
  }
}

TEST(Inspect, SurvivesACorruptHeap) {
  for (int seed = 0; seed < ShortOrLong(8, 200); ++seed) {
    Child target({Program("inspect/awkward"), "corrupt", std::to_string(seed)});
    target.AwaitStep();
    const Report report = Inspect(target.pid());
    EXPECT_EQ(report.status, 0) << seed << "\n" << report.out;
    EXPECT_LT(report.process()["inventory"]["judged_share"], 1) << seed;
    EXPECT_GT(report.process()["inventory"]["judged_share"], 0.4) << seed;
  }
}

TEST(Inspect, GivesNoVerdictOnAProcessThatEndsOrExecsMeanwhile) {
  for (const bool execs : {false, true}) {
    Child target({Program("inspect/large"), "2000000"});
    target.AwaitOutput("ready");
    Child mlbpf({Mlbpf(), "inspect", std::to_string(target.pid()), "--json", "-"});
    Await("the first pass", [&] {
      const std::string counters = *ReadFile("/proc/" + std::to_string(mlbpf.pid()) + "/io");
      return std::stoll(counters.substr(counters.find(' '))) > 300 << 20;
    });
    target.Send(execs ? "exec\n" : "exit\n");
    const Outcome outcome = mlbpf.Wait();
    EXPECT_EQ(outcome.status, 125);
    const Json inventory = Json::parse(outcome.out)["processes"][0]["inventory"];
    EXPECT_EQ(inventory["scanned"], false);
    EXPECT_EQ(inventory["groups"], Json::array());
    EXPECT_THAT(outcome.err, HasSubstr("during the inspection"));
  }
}

TEST(Inspect, ShowsProgressOnATerminal) {
  Child target({Program("inspect/large"), "3000000"});
  target.AwaitOutput("ready");
  const Tmux terminal({Mlbpf(), "inspect", std::to_string(target.pid()), "--top", "2"});
  terminal.AwaitText("mlbpf: scanning");
  EXPECT_THAT(terminal.AwaitText("ended with 23"), Not(HasSubstr("mlbpf: scanning")));
}

TEST(Inspect, WorksWithoutRootOnOwnProcesses) {
  // An ordinary user may not be able to reach the build directory.
  const TempDir scratch;
  std::filesystem::permissions(scratch.path(), std::filesystem::perms::all);
  for (const std::string& program :
       {Mlbpf(), Program("inspect/shop"), Program("inspect/awkward")}) {
    std::filesystem::copy(program, scratch.path());
  }
  const Command as_nobody = {"setpriv",        "--reuid=65534", "--regid=65534",
                             "--clear-groups", "env",           "HOME=" + scratch.path()};
  const auto inspect = [&](const Child& target) {
    return Execute(as_nobody + Command{scratch / "mlbpf", "inspect", std::to_string(target.pid())});
  };
  const Shop own(as_nobody + Command{scratch / "shop"}, 2000, 2000, 1);
  const Outcome outcome = inspect(own);
  if (!ReadFile("/proc/sys/kernel/yama/ptrace_scope").value_or("0").starts_with('0')) {
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr("kernel.yama.ptrace_scope"));
    return;
  }
  EXPECT_EQ(outcome.status, 23) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex("LEAK .* shop::Voucher(.|\n)*HELD .* by g_baskets"));

  Child sharer(as_nobody + Command{scratch / "awkward", "shared"});
  sharer.AwaitStep();
  EXPECT_THAT(inspect(sharer).out, HasSubstr(" resident, no leaks\n"));

  const Outcome refused = inspect(Shop({scratch / "shop"}, 10, 10, 0));
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, HasSubstr("it belongs to another user; run mlbpf as root"));
}

TEST(Inspect, ChoosesProcessesByName) {
  if (!InOwnPidNamespace()) return;
  EXPECT_EQ(Inspect({"--name", "shop"}).status, 125);
  Child waiting({Mlbpf(), "inspect", "--name", "shop", "--wait"});
  waiting.AwaitOutput("Waiting until");
  const Shop leaking({Program("inspect/shop")}, 1000, 10, 0);
  EXPECT_THAT(waiting.Wait().out, HasSubstr("shop (pid " + std::to_string(leaking.pid()) + ")"));
  const Shop healthy({Program("inspect/shop")}, 0, 10, 0);
  const Report report = Inspect({"--name", "shop"});
  EXPECT_EQ(report.status, 23);
  EXPECT_THAT(report.out, HasSubstr("2 processes, 1 with problems found\n"));
}

TEST(Inspect, RefusesFlagsThatDoNotGoTogether) {
  const std::string pid = std::to_string(getpid());
  for (const Command& arguments :
       {Command{}, {pid, "--core", "x"}, {pid, "--sysroot", "/"}, {"0"}, {"-o", "--top", pid}}) {
    EXPECT_EQ(Inspect(arguments).status, 2) << testing::PrintToString(arguments);
  }
}

TEST(AttachWalks, ReportsOlderLossesWithoutFailing) {
  Shop shop({Program("inspect/shop")}, 5000, 5000, 0);
  const Report report = Attachment(shop).Stop();
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.out, ContainsRegex("since-attach: 5.2 MiB lost from before the attach"));
  EXPECT_THAT(
      report.out,
      ContainsRegex("OLDER LEAK  .* shop::Voucher from before the attach(.|\n)*HELD .* g_baskets"));
  EXPECT_THAT(report.out, Not(HasSubstr("no leaks")));
  EXPECT_EQ(Attachment(shop, {"--fail-on", "older"}).Stop().status, 23);
  EXPECT_FALSE(Attachment(shop, {"--no-inspect"}).Stop().process().contains("inventory"));
}

TEST(AttachWalks, TellsNewLossesFromOlderOnes) {
  Shop shop({Program("inspect/shop")}, 5000, 10, 0);
  const TempDir scratch;
  ASSERT_TRUE(WriteFile(scratch / "rules", "leak:shop::Voucher$\n").ok());
  for (const bool suppresses : {false, true}) {
    Attachment attachment(shop, suppresses ? Command{"--suppressions", scratch / "rules"}
                                           : Command{"-o", scratch / "history"});
    shop.Ask("grow");
    const Report report = attachment.Stop();
    EXPECT_EQ(report.status, suppresses ? 0 : 23) << report.out;
    if (suppresses) continue;
    const Json group = GroupOf(report.process(), "shop::Voucher");
    EXPECT_NEAR(group["older_loss"]["blocks"].get<int>(), 5000, 10);
    ASSERT_EQ(group["sites"].size(), 1);
    EXPECT_EQ(group["sites"][0]["evidence"], "proven");
    const Json& site = report.process()["sites"][group["sites"][0]["site"].get<int>()];
    EXPECT_THAT(Functions(site["stack"]), testing::Contains(HasSubstr("IssueVoucher")));
    EXPECT_THAT(Execute({Mlbpf(), "export", scratch / "history", "--format", "folded", "--heap",
                         "inventory"})
                    .out,
                HasSubstr("shop;shop::Voucher "));
  }
}

TEST(AttachWalks, SeesPastStalePointersInFreeMemory) {
  for (const Command& launcher : {Command{}, kOnJemalloc}) {
    Child target(launcher + Command{Program("inspect/awkward"), "lose"});
    target.AwaitStep();
    Attachment attachment(target);
    target.Step();
    target.AwaitStep();
    const Report report = attachment.Stop();
    int64_t lost = 0;
    for (const Json& site : report.process()["sites"])
      lost += site["verdicts"]["definitely_lost"]["blocks"].get<int64_t>();
    EXPECT_GE(lost, 495) << report.out;
    EXPECT_LE(lost, 500);
  }
}

}  // namespace
}  // namespace mlbpf::test::inspect_test
