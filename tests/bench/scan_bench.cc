// The time and memory of a scan of ten million blocks in 1 GiB, against just reading that memory.
//
// usage: scan_bench [BLOCKS]
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <filesystem>

#include "base/huge_pages.h"
#include "collector/collector.h"
#include "proc/maps.h"
#include "scan/leak_scan.h"
#include "symbolizer/names/symbolizer.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/support/usage.h"

namespace mlbpf {
namespace {

constexpr int64_t kBlocks = 10'000'000;
constexpr double kMostTimes = 5;
constexpr double kMostBytesPerBlock = 48;
constexpr int kRepeats = 3;

// On the processor, in the kernel too, so that other programs disturb it less.
double Seconds(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

int64_t OwnBytes(const std::string& field) {
  return std::stoll(ProcessDir(getpid()).Status()->at(field)) * 1024;
}

class BigHeap {
 public:
  // With no threshold the large table would be a mapping, which the walk below does not visit.
  BigHeap(const std::string& shape, int64_t count)
      : child_({"env", "MALLOC_MMAP_MAX_=0", test::Program("leaks/big_heap"), shape,
                std::to_string(count), "wait"}),
        count_(count) {
    child_.Send("go\n");
    child_.AwaitOutput("done");
    const ProcessDir directory(child_.pid());
    memory_ = OpenFile(directory.Path("mem"), O_RDONLY).value();
    const std::vector<Mapping> mappings = ReadMaps(directory).value();
    heap_ = std::ranges::find(mappings, "[heap]", &Mapping::path)->range;
  }

  pid_t pid() const { return child_.pid(); }
  AddressRange heap() const { return heap_; }

  void Read(const std::function<void(uint64_t start, uint64_t end, const char*)>& visit) const {
    std::vector<char> piece(256 << 10);
    for (uint64_t start = heap_.start; start < heap_.end; start += piece.size()) {
      const ssize_t size = pread(memory_.get(), piece.data(), piece.size(), start);
      visit(start, std::min(start + size, heap_.end), piece.data());
    }
  }

  // From glibc's chunk headers, as the probes would report them. Nothing has been freed.
  std::vector<Block> Blocks() const {
    std::vector<Block> blocks;
    ReserveHuge(blocks, count_ + 16);
    uint64_t header = heap_.start + 8;
    Read([&](uint64_t start, uint64_t end, const char* bytes) {
      for (uint64_t size = 0; header < end; header += size) {
        std::memcpy(&size, bytes + (header - start), sizeof size);
        size &= ~uint64_t{15};
        if (header + size < heap_.end) blocks.push_back({header + 8, size - 16});
      }
    });
    return blocks;
  }

 private:
  test::Child child_;
  int64_t count_;
  Fd memory_;
  AddressRange heap_;
};

bool Measure(RegisterReader& registers, const std::string& shape, int64_t count) {
  const BigHeap target(shape, count);
  const int64_t idle_bytes = OwnBytes("VmRSS");
  std::vector<Block> blocks = target.Blocks();
  bool holds = true;
  for (const bool exiting : {true, false}) {
    WriteFile("/proc/self/clear_refs", "5").IgnoreError();
    const ScanRequest request = {
        .every_block_known = exiting,
        .exiting = exiting,
        .allocator_memory = {target.heap()},
        .drain = [&] {
          std::vector<Block> suspects;
          std::ranges::copy_if(blocks, std::back_inserter(suspects), [](const Block& block) {
            return block.verdict != Verdict::kReachable;
          });
          return suspects;
        }};
    Process process = {.sites = {Site()}};
    double read = 1e9;
    double scan = 1e9;
    for (int i = 0; i < kRepeats; ++i) {
      read = std::min(read, Seconds([&] { target.Read([](uint64_t, uint64_t, const char*) {}); }));
      scan = std::min(scan, Seconds([&] {
                        LiveTarget live(target.pid(), registers,
                                        {.exiting_thread = exiting ? target.pid() : 0});
                        ScanForLeaks(live, request, blocks, process);
                      }));
    }
    const double bytes = static_cast<double>(OwnBytes("VmHWM") - idle_bytes) / blocks.size();
    const int64_t lost =
        process.scanned ? (*process.sites[0].verdicts)[Verdict::kDefinitelyLost].blocks : 0;
    // A stale word on the stack may hide one or two.
    const bool right = lost <= count / 1000 && lost >= count / 1000 - 2;
    const bool met = right && scan <= kMostTimes * read && bytes <= kMostBytesPerBlock;
    std::printf("%-9s %-8s %7.2f s %7.2f s %6.1f %12.1f %7ld  %s\n", shape.c_str(),
                exiting ? "at exit" : "live", read, scan, scan / read, bytes, lost,
                met ? "ok" : "MISSED");
    holds &= met;
  }
  return holds;
}

// What the kernel charges for all the BPF maps that this process holds.
// Here the probes record the heap as it is built.
bool MeasureMaps(Collector& collector, int64_t count) {
  test::Child target({test::Program("leaks/big_heap"), "shuffled", std::to_string(count), "wait"});
  target.AwaitOutput("ready");
  ProbedProcess& process = *collector.processes().Add(target.pid()).value();
  collector.processes().BeginProgram(target.pid(), /*from_first_instruction=*/false);
  process.Discover(/*held=*/false);
  const double empty_mib = test::Usage(getpid()).maps_mib;
  target.Send("go\n");
  target.AwaitOutput("done");

  std::vector<Block> blocks;
  blocks.reserve(count);
  const double drain = Seconds([&] {
    collector.context()
        .engine.records()
        .ForEachBlock(process.program(),
                      [&](const RawBlock& block) {
                        blocks.push_back({block.address, block.size, block.born_ns});
                      })
        .IgnoreError();
  });
  const double sort = Seconds([&] { std::ranges::sort(blocks, {}, &Block::address); });
  const bool whole = std::ssize(blocks) == count && process.dropped_events() == 0;
  std::printf(
      "BPF maps: %.1f MiB when empty, and %.1f bytes a block. Drain %.2f s, sort %.2f s: %s\n",
      empty_mib, (test::Usage(getpid()).maps_mib - empty_mib) * test::Usage::kMiB / count, drain,
      sort, whole ? "ok" : "BLOCKS ARE MISSING");
  return whole;
}

}  // namespace
}  // namespace mlbpf

int main(int argc, char** argv) {
  mlbpf::ServeIfSymbolizerChild(argc, argv);
  const int64_t count = argc > 1 ? std::stoll(argv[1]) : mlbpf::kBlocks;
  // Freed arrays must leave the resident set, or one row would count another's.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  const auto symbolizer = std::make_shared<mlbpf::ConfinedSymbolizer>(mlbpf::SymbolizerOptions());
  const auto collector = mlbpf::Collector::Create({}, symbolizer, symbolizer).value();
  std::printf("%ld blocks of 96 bytes, best of %d. Targets: %.0f times, %.0f bytes a block.\n",
              count, mlbpf::kRepeats, mlbpf::kMostTimes, mlbpf::kMostBytesPerBlock);
  std::printf("shape     when          read      scan  times  bytes/block    lost\n");
  bool holds = true;
  for (const char* shape : {"table", "tree", "shuffled"}) {
    holds &= mlbpf::Measure(*collector->context().registers.value(), shape, count);
  }
  holds &= mlbpf::MeasureMaps(*collector, count);
  return holds ? 0 : 1;
}
