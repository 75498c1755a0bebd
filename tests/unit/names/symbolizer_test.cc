#include "symbolizer/names/symbolizer.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "gmock/gmock.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "symbolizer/names/debug_search.h"
#include "symbolizer/names/sandbox.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

// The tests share their main function. glibc gives constructors the same arguments.
__attribute__((constructor)) void BecomeChildIfAsked(int argc, char** argv) {
  ServeIfSymbolizerChild(argc, argv);
}

uint64_t AddressOf(int fd, const std::string& name) {
  return LocalElfReader().Summarize(fd, {.names = {name}})->symbols.at(0).address;
}

class SymbolizerTest : public testing::Test {
 protected:
  // "function file", or the error. Each call asks about another byte, since only an address that
  // has no name yet reaches the child.
  std::string NameMalloc(ConfinedSymbolizer& symbolizer) {
    const auto names = symbolizer.NameCode(libc_, {AddressOf(libc_.fd, "malloc") + asked_++});
    if (!names.ok()) return std::string(names.status().message());
    return names->at(0).back().function + " " + names->at(0).back().file;
  }

  const std::string kMalloc = "malloc malloc/malloc.c";
  const Fd file_ = OpenFile(test::kLibc, O_RDONLY).value();
  const ModuleFile libc_ = {file_.get(), -1, test::kLibc};
  ConfinedSymbolizer symbolizer_{{}};
  uint64_t asked_ = 0;
};

TEST_F(SymbolizerTest, ReadsElfAsTheLocalReaderDoes) {
  LocalElfReader local;
  EXPECT_EQ(symbolizer_.child_pid(), 0);
  const ElfSummary summary = symbolizer_.Summarize(libc_.fd, {.names = {"free"}}).value();
  EXPECT_GT(symbolizer_.child_pid(), 0);
  EXPECT_EQ(summary.symbols.at(0).address, AddressOf(libc_.fd, "free"));
  EXPECT_EQ(summary.soname, "libc.so.6");
  EXPECT_EQ(symbolizer_.ReadUnwindTable(libc_.fd)->rows, local.ReadUnwindTable(libc_.fd)->rows);
  EXPECT_EQ(symbolizer_.ReadImports(libc_.fd)->size(), local.ReadImports(libc_.fd)->size());
  EXPECT_EQ(*symbolizer_.ListFunctions(libc_.fd), *local.ListFunctions(libc_.fd));
  EXPECT_EQ(symbolizer_.Summarize(test::FileInMemory("text").get(), {}).status().message(),
            "it is not an ELF file");
}

TEST_F(SymbolizerTest, NamesVariables) {
  const auto name = symbolizer_.NameData(libc_, AddressOf(libc_.fd, "environ") + 3).value();
  EXPECT_EQ(name->name, "environ");
  EXPECT_EQ(name->offset, 3);
  EXPECT_FALSE(symbolizer_.NameData(libc_, AddressOf(libc_.fd, "malloc"))->has_value());
}

TEST_F(SymbolizerTest, ReplacesAChildThatAnotherHasReaped) {
  EXPECT_EQ(NameMalloc(symbolizer_), kMalloc);
  const pid_t first = symbolizer_.child_pid();
  ASSERT_GT(first, 0);
  kill(first, SIGKILL);
  ASSERT_EQ(waitpid(first, nullptr, 0), first);
  EXPECT_EQ(NameMalloc(symbolizer_), kMalloc);
  EXPECT_NE(symbolizer_.child_pid(), first);
}

TEST_F(SymbolizerTest, OutlivesTheThreadThatFirstUsedIt) {
  std::thread([&] { EXPECT_EQ(NameMalloc(symbolizer_), kMalloc); }).join();
  EXPECT_EQ(NameMalloc(symbolizer_), kMalloc);
}

TEST_F(SymbolizerTest, AnswersBesideACallThatHangsUntilThatIsCancelled) {
  ASSERT_TRUE(symbolizer_.ReadImports(libc_.fd).ok());
  kill(symbolizer_.child_pid(), SIGSTOP);
  // Whichever comes first gets the child that is stopped.
  std::atomic<int> answered = 0;
  const auto ask = [&] { answered += symbolizer_.ReadImports(libc_.fd).ok(); };
  std::thread first(ask);
  std::thread second(ask);
  test::Await("an answer", [&] { return answered > 0; });
  symbolizer_.Cancel();
  first.join();
  second.join();
  EXPECT_EQ(answered, 1);
}

TEST_F(SymbolizerTest, GivesUpOnAChildThatHangs) {
  ConfinedSymbolizer symbolizer({.time_limit = std::chrono::seconds(3)});
  ASSERT_TRUE(symbolizer.ReadImports(libc_.fd).ok());
  const pid_t stopped = symbolizer.child_pid();
  ASSERT_GT(stopped, 0);
  kill(stopped, SIGSTOP);
  EXPECT_THAT(NameMalloc(symbolizer), HasSubstr("took too long"));
  EXPECT_EQ(waitpid(stopped, nullptr, WNOHANG), -1);
  EXPECT_THAT(NameMalloc(symbolizer), HasSubstr("took too long"));
  EXPECT_EQ(symbolizer.child_pid(), 0);
  EXPECT_TRUE(symbolizer.ReadImports(libc_.fd).ok());
}

#ifndef MLBPF_SANITIZED  // A sanitized child has no such limit.
TEST_F(SymbolizerTest, HoldsTheChildToItsMemory) {
  ConfinedSymbolizer symbolizer({.memory_limit = 4 << 20});
  EXPECT_NE(NameMalloc(symbolizer), kMalloc);
  EXPECT_TRUE(symbolizer.ReadImports(libc_.fd).ok());
}
#endif

TEST_F(SymbolizerTest, DamagedFilesCostOnlyTheirOwnNames) {
  const test::TempDir dir;
  std::mt19937 random(1);
  for (const char* version : {"-gdwarf-4", "-gdwarf-5"}) {
    const std::string whole =
        *ReadFile(test::Compile({"gcc", version}, "names/realigned.c", dir / "program"));
    const uint64_t address = AddressOf(test::FileInMemory(whole).get(), "realigned");
    int named = 0;
    for (int round = 0; round < 300; ++round) {
      std::string bytes = whole;
      for (int i = 0; i < 50; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
      const Fd file = test::FileInMemory(bytes);
      const auto names = symbolizer_.NameCode({file.get(), -1, "damaged"}, {address});
      named += names.ok() && !names->at(0).empty();
    }
    EXPECT_GT(named, 100);
    EXPECT_EQ(NameMalloc(symbolizer_), kMalloc);
  }
}

#ifndef MLBPF_SANITIZED  // A sanitized child has no filter.
TEST(Sandbox, RefusesFilesSocketsProcessesAndNewCode) {
  const auto attempt = [] {
    const pid_t self = getpid();
    if (!EnterSandbox(1 << 30).ok()) _exit(1);
    const auto refused = [](long result) { return result == -1 && errno == EPERM; };
    const bool confined =
        refused(open("/dev/null", O_RDONLY)) && refused(socket(AF_UNIX, SOCK_STREAM, 0)) &&
        refused(fork()) && refused(kill(self, 0)) &&
        refused(execl("/bin/false", "false", nullptr)) &&
        mmap(nullptr, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
    _exit(confined ? 0 : 2);
  };
  const pid_t child = fork();
  if (child == 0) attempt();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST(DebugSearch, StaysInsideTheTargetsRootAndOpensOnlyFiles) {
  const test::TempDir dir;
  fs::create_directory(dir / "root");
  ASSERT_TRUE(WriteFile(dir / "outside", "x").ok());
  ASSERT_TRUE(WriteFile(dir / "root/inside", "x").ok());
  fs::create_symlink(dir / "outside", dir / "root/escape");
  fs::create_symlink("/inside", dir / "root/link");
  mkfifo((dir / "root/fifo").c_str(), 0600);
  const Fd root = OpenFile(dir / "root", O_PATH).value();
  EXPECT_TRUE(OpenDebugFile({root.get(), "/link"}).ok());
  for (const char* path : {"/escape", "/../outside", "/fifo", "/"}) {
    EXPECT_FALSE(OpenDebugFile({root.get(), path}).ok()) << path;
  }
}

}  // namespace
}  // namespace mlbpf
