// What the walkers list in a stopped process, against what the probes traced and what valgrind
// finds.
#include <csignal>
#include <iostream>
#include <map>
#include <regex>

#include "gmock/gmock.h"
#include "inventory/inspection.h"
#include "proc/process_dir.h"
#include "target/live_target.h"
#include "target/proc_register_reader.h"
#include "tests/support/inventories.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::walkers_test {
namespace {

// Each of these has its input, and waits for more.
const std::vector<Command> kStockPrograms = {
    {"sort"},         {"tsort"},       {"grep", "-E", "a|b"},      {"sed", "s/a/b/"},
    {"tr", "a", "b"}, {"uniq", "-c"},  {"xz", "-1", "-T1"},        {"sqlite3"},
    {"bash", "-s"},   {"paste", "-s"}, {"/usr/bin/python3", "-S"}, {"sha256sum"}};

// That call is read, with its number in 64 or in 32 bits, or poll.
void AwaitReading(pid_t pid) {
  int quiet = 0;
  Await("a program that waits for input", [&] {
    const std::string call = ProcessDir(pid).Read("syscall").value_or("");
    quiet = call.starts_with("0 0x0 ") || call.starts_with("3 0x0 ") || call.starts_with("7 ")
                ? quiet + 1
                : 0;
    return quiet == 3;
  });
}

struct Walked {
  std::map<uint64_t, uint64_t> sizes;  // By address.
  std::set<uint64_t> lost;
};

Walked Walk(pid_t pid, int64_t spare_bytes = INT64_MAX, Inventory* inventory = nullptr) {
  ProcRegisterReader registers;
  LiveTarget target(pid, registers, {});
  Symbolizer no_names;
  Inspection inspection(
      target, no_names,
      {.platform = PlatformOf(**target.OpenMemory()), .spare_bytes = spare_bytes});
  Walked walked;
  inspection.OnBlock([&](AddressRange block) { walked.sizes[block.start] = block.size(); });
  const absl::Status status = inspection.Run();
  EXPECT_TRUE(status.ok() || inventory != nullptr) << status;
  for (const Block& block : inspection.lost()) walked.lost.insert(block.address);
  if (inventory != nullptr) *inventory = inspection.inventory();
  return walked;
}

// The result is how many blocks the walk called lost.
size_t ExpectTheTracedBlocks(const Command& command) {
  SCOPED_TRACE(testing::PrintToString(command));
  const TempDir scratch;
  Child mlbpf(Command{Mlbpf(), "run", "--show-allocs", "--json", scratch / "json", "--", "sh", "-c",
                      R"(echo "$$ pid" >&2; exec "$@")", "sh"} +
              command);
  mlbpf.AwaitOutput(" pid");
  const pid_t pid = std::stoi(mlbpf.err());
  AwaitReading(pid);
  const Walked walked = Walk(pid);
  kill(pid, SIGKILL);
  Await("the report", [&] { return mlbpf.err().find(", exact: ") != std::string::npos; });
  mlbpf.Wait();

  std::vector<uint64_t> traced, listed;
  const Json report = Json::parse(*ReadFile(scratch / "json"));
  for (const Json& site : report["processes"].back()["sites"]) {
    for (const Json& block : site.value("blocks", Json::array())) {
      const uint64_t address =
          traced.emplace_back(std::stoull(block["address"].get<std::string>(), nullptr, 16));
      const auto size = walked.sizes.find(address);
      if (size == walked.sizes.end()) continue;
      EXPECT_GE(size->second, block["size"]);
      if (walked.lost.contains(address)) {
        EXPECT_THAT(block.value("verdict", "lost"), testing::HasSubstr("lost")) << block;
      }
    }
  }
  for (const auto& [address, size] : walked.sizes) listed.push_back(address);
  std::ranges::sort(traced);
  std::vector<uint64_t> in_one_only;
  std::ranges::set_symmetric_difference(traced, listed, std::back_inserter(in_one_only));
  for (const uint64_t address : in_one_only) {
    ADD_FAILURE() << std::hex << address << std::dec
                  << (walked.sizes.contains(address) ? " was not traced, and has the size " +
                                                           std::to_string(walked.sizes.at(address))
                                                     : " was not walked");
    if (address != in_one_only[0]) break;
  }
  EXPECT_FALSE(traced.empty());
  std::cout << command.back() << ": " << listed.size() << " blocks walked, " << traced.size()
            << " traced, " << walked.lost.size() << " lost\n";
  return walked.lost.size();
}

size_t LostForValgrind(const Command& command) {
  Child valgrind(
      Command{"valgrind", "--leak-check=summary", "--run-libc-freeres=no", "--run-cxx-freeres=no"} +
      command);
  AwaitReading(valgrind.pid());
  valgrind.Signal(SIGUSR2);
  valgrind.AwaitOutput("ERROR SUMMARY");
  const std::string text = valgrind.err();
  const std::regex line("(definitely|indirectly) lost: [0-9,]+ bytes in ([0-9]+) blocks");
  size_t lost = 0;
  for (std::sregex_iterator match(text.begin(), text.end(), line); match != std::sregex_iterator();
       ++match)
    lost += std::stoul((*match)[2]);
  return lost;
}

TEST(Walkers, ListGlibcsBlocksAndAgreeWithValgrind) {
  for (const Command& command : kStockPrograms) {
    EXPECT_EQ(ExpectTheTracedBlocks(command), LostForValgrind(command)) << command[0];
  }
  for (const char* build : {"inspect/planted", "inspect/planted_32"})
    ExpectTheTracedBlocks({Program(build)});
}

TEST(Walkers, ListJemallocsBlocks) {
  const Command launcher = {"env", "LD_PRELOAD=libjemalloc.so.2"};
  for (const Command& command : kStockPrograms) ExpectTheTracedBlocks(launcher + command);
  ExpectTheTracedBlocks(launcher + Command{Program("inspect/planted")});
}

TEST(Walkers, ListMuslsBlocks) {
  const TempDir scratch;
  const Command compiler = {"musl-gcc", "-O1", "-fno-builtin", "-I" + SourcePath("tests/programs")};
  ExpectTheTracedBlocks({Compile(compiler, "inspect/planted.c", scratch / "dynamic")});
  ExpectTheTracedBlocks(
      {Compile(compiler + Command{"-static"}, "inspect/planted.c", scratch / "static")});
}

TEST(Walkers, LeaveOutHoldersAndThenVerdictsWhereMemoryIsShort) {
  const Shop shop({Program("inspect/shop")}, 1000, 20000, 0);
  constexpr int64_t kBlocks = 42000;
  Inventory inventory;
  EXPECT_GE(Walk(shop.pid(), 70 * kBlocks, &inventory).lost.size(), 1990);
  EXPECT_FALSE(inventory.holders.empty());
  EXPECT_GE(Walk(shop.pid(), 50 * kBlocks, &inventory).lost.size(), 1990);
  EXPECT_TRUE(inventory.holders.empty());
  EXPECT_THAT(inventory.note, testing::HasSubstr("holders were left out"));
  Walk(shop.pid(), 20 * kBlocks, &inventory);
  EXPECT_FALSE(inventory.scanned);
  EXPECT_THAT(inventory.note, testing::HasSubstr("too large"));
  EXPECT_GT(inventory.memory.in_use_bytes, 60'000'000);
}

}  // namespace
}  // namespace mlbpf::test::walkers_test
