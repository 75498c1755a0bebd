// The same text as every file of a /proc and a cgroup.
#include <filesystem>

#include "proc/activity.h"
#include "proc/kernel_symbols.h"
#include "proc/segments.h"
#include "proc/stats.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {
namespace {

struct FakeProc {
  FakeProc() {
    std::filesystem::create_directories(root / "1/fd");
    for (const char* name : {"1/maps", "1/smaps", "1/status", "1/statm", "1/cgroup", "meminfo",
                             "slabinfo", "memory.stat", "memory.max", "memory.current"}) {
      std::filesystem::create_symlink("/proc/self/fd/" + std::to_string(text.get()), root / name);
    }
  }

  const test::TempDir root;
  const Fd text = test::FileInMemory("");
};

}  // namespace

void Fuzz(const std::string& input) {
  static const FakeProc proc;
  Require(WriteFile(proc.root / "meminfo", input).ok(), "the text can be written");
  const ProcessDir process(1, proc.root.path());
  for (const Mapping& mapping : ReadMaps(process).value_or(std::vector<Mapping>())) {
    Require(mapping.range.start <= mapping.range.end, "a mapping does not run backwards");
  }
  ReadProcessStats(process).IgnoreError();
  ReadFootprint(process).IgnoreError();
  process.Status().IgnoreError();
  ReadCgroupPath(process).IgnoreError();
  ReadCgroupStats("/", proc.root.path()).IgnoreError();
  ReadMachine(proc.root.path()).IgnoreError();
  if (const auto symbols = KernelSymbols::Parse(input); symbols.ok()) {
    for (const uint64_t address : {0UL, 0xffffffff81000010UL, UINT64_MAX}) symbols->Find(address);
  }
}

}  // namespace mlbpf
