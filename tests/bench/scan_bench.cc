// The time and memory of a scan of ten million blocks in 1 GiB, against just reading that memory.
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/clock.h"
#include "proc/maps.h"
#include "session/leak_scanner.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf {
namespace {

constexpr int64_t kBlocks = 10'000'000;
constexpr double kMostTimes = 5;
constexpr double kMostBytesPerBlock = 48;
constexpr int kRepeats = 3;

double Seconds(const std::function<void()>& work) {
  const uint64_t start = MonotonicNanos();
  work();
  return (MonotonicNanos() - start) * 1e-9;
}

int64_t OwnBytes(const std::string& field) {
  return std::stoll(ProcessDir(getpid()).Status()->at(field)) * 1024;
}

class Target {
 public:
  // With no threshold the large table would be a mapping, which the walk below does not visit.
  explicit Target(const std::string& shape)
      : child_({"env", "MALLOC_MMAP_MAX_=0", test::Program("leaks/big_heap"), shape,
                std::to_string(kBlocks), "wait"}) {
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
    blocks.reserve(kBlocks + 16);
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
  Fd memory_;
  AddressRange heap_;
};

bool Measure(LeakScanner& scanner, const std::string& shape) {
  const Target target(shape);
  const int64_t idle_bytes = OwnBytes("VmRSS");
  std::vector<Block> blocks = target.Blocks();
  bool holds = true;
  for (const bool exiting : {true, false}) {
    WriteFile("/proc/self/clear_refs", "5").IgnoreError();
    const ScanRequest request = {
        .pid = target.pid(),
        .thread = target.pid(),
        .every_block_known = exiting,
        .exiting = exiting,
        .allocator_memory = {target.heap()},
        .drain = [&] {
          // The drain is measured apart, and only the suspects in it matter.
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
      scan = std::min(scan, Seconds([&] { scanner.Judge(request, blocks, process); }));
    }
    const double bytes = static_cast<double>(OwnBytes("VmHWM") - idle_bytes) / blocks.size();
    const int64_t lost =
        process.scanned ? (*process.sites[0].verdicts)[Verdict::kDefinitelyLost].blocks : 0;
    // A stale word on the stack may hide one or two.
    const bool right = lost <= kBlocks / 1000 && lost >= kBlocks / 1000 - 2;
    const bool met = right && scan <= kMostTimes * read && bytes <= kMostBytesPerBlock;
    std::printf("%-9s %-8s %7.2f s %7.2f s %6.1f %12.1f %7ld  %s\n", shape.c_str(),
                exiting ? "at exit" : "live", read, scan, scan / read, bytes, lost,
                met ? "ok" : "MISSED");
    holds &= met;
  }
  return holds;
}

}  // namespace
}  // namespace mlbpf

int main() {
  // Freed arrays must leave the resident set, or one row would count another's.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  const std::unique_ptr<mlbpf::LeakScanner> scanner = mlbpf::LeakScanner::Create().value();
  std::printf("Ten million blocks in 1 GiB, best of %d. Targets: %.0f times, %.0f bytes a block.\n",
              mlbpf::kRepeats, mlbpf::kMostTimes, mlbpf::kMostBytesPerBlock);
  std::printf("shape     when          read      scan  times  bytes/block    lost\n");
  bool holds = true;
  for (const char* shape : {"table", "tree", "shuffled"}) holds &= mlbpf::Measure(*scanner, shape);
  return holds ? 0 : 1;
}
