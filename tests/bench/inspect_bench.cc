// The time and memory of an inspection of ten million blocks in 1 GiB, against just reading that
// memory, and what its target notices.
//
// usage: inspect_bench [BLOCKS]
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <sstream>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "inventory/inspection.h"
#include "proc/maps.h"
#include "target/live_target.h"
#include "target/proc_register_reader.h"
#include "tests/bench/verdict.h"
#include "tests/support/inventories.h"

namespace mlbpf {
namespace {

constexpr int kRepeats = 3;
constexpr int kControlSeconds = 15;

int64_t OwnBytes(const std::string& field) {
  return std::stoll(ProcessDir(getpid()).Status()->at(field)) * 1024;
}

// The best of three readings of the main heap.
double SecondsToRead(pid_t pid) {
  const Fd memory = OpenFile(ProcessDir(pid).Path("mem"), O_RDONLY).value();
  const std::vector<Mapping> mappings = ReadMaps(ProcessDir(pid)).value();
  const AddressRange heap = std::ranges::find(mappings, "[heap]", &Mapping::path)->range;
  std::vector<char> piece(256 << 10);
  double best = 1e9;
  for (int i = 0; i < kRepeats; ++i) {
    const double start = MonotonicSeconds();
    for (uint64_t at = heap.start;
         at < heap.end && pread(memory.get(), piece.data(), piece.size(), at) > 0;)
      at += piece.size();
    best = std::min(best, MonotonicSeconds() - start);
  }
  return best;
}

// The best of two. Listing the blocks, reading their pointers and following them: all up to the
// first confirming round.
void MeasureOnePass(const std::string& shape, int64_t count, test::Targets& targets) {
  test::Child child({test::Program("leaks/big_heap"), shape, std::to_string(count), "wait"});
  child.Send("go\n");
  child.AwaitOutput("done");
  const double read = SecondsToRead(child.pid());
  for (const bool with_holders : {false, true}) {
    double pass = 1e9;
    double bytes = 0;
    bool is_right = true;
    for (int i = 0; i < 2; ++i) {
      malloc_trim(0);
      WriteFile("/proc/self/clear_refs", "5").IgnoreError();
      const int64_t idle_bytes = OwnBytes("VmRSS");
      const double start = MonotonicSeconds();
      int passes = 0;
      const auto progress = [&](uint64_t done, uint64_t total) {
        if (passes == 2) pass = std::min(pass, MonotonicSeconds() - start);
        passes += done == total;
      };
      ProcRegisterReader registers;
      LiveTarget target(child.pid(), registers, {});
      Symbolizer no_names;
      Inspection inspection(
          target, no_names,
          {.spare_bytes = with_holders ? INT64_MAX : 48 * count, .progress = progress});
      is_right &= inspection.Run().ok() && std::ssize(inspection.lost()) >= count / 1000 - 2 &&
                  std::ssize(inspection.lost()) <= count / 1000 &&
                  inspection.inventory().holders.empty() != with_holders;
      bytes = std::max(
          bytes, static_cast<double>(OwnBytes("VmHWM") - idle_bytes) / static_cast<double>(count));
    }
    const int most_bytes = with_holders ? 64 : 32;
    targets.Check(is_right && pass <= 15 * read && bytes <= most_bytes,
                  absl::StrFormat("%s %s holders: one pass takes %.1f reads of %.2f s (at most "
                                  "15), and %.1f bytes a block (at most %d)",
                                  shape, with_holders ? "with" : "without", pass / read, read,
                                  bytes, most_bytes));
  }
}

struct Pace {
  double per_second = 0;
  double stall_ms = 0;
};

// How the target fares while `work` runs.
Pace PaceDuring(test::Child& target, const std::function<void()>& work) {
  const auto ask = [&] {
    const size_t before = target.out().size();
    target.Step();
    target.AwaitStep();
    Pace pace;
    std::istringstream(target.out().substr(before)) >> pace.per_second >> pace.stall_ms;
    return pace;
  };
  ask();
  const double start = MonotonicSeconds();
  work();
  const Pace pace = ask();
  return {pace.per_second / (MonotonicSeconds() - start), pace.stall_ms / 1000};
}

// The result is the time of the inspection.
double MeasureBusy(int64_t count, double most_reads, test::Targets& targets) {
  test::Child target({test::Program("inspect/large"), std::to_string(count)});
  target.AwaitOutput("ready");
  const double read = SecondsToRead(target.pid());
  test::Report report;
  const Pace inspected = PaceDuring(target, [&] { report = test::Inspect(target.pid()); });
  const Pace alone = PaceDuring(target, [&] { sleep(kControlSeconds); });
  const int64_t lost = test::CertainlyLostOfSize(report.process());
  const double bytes = static_cast<double>(report.peak_rss_bytes) / static_cast<double>(count);
  targets.Check(lost <= count / 1000 && 100 * lost >= 99 * (count / 1000) &&
                    report.seconds <= most_reads * read && bytes <= 64,
                absl::StrFormat("%d busy blocks: %d of %d lost ones in %.1f s, which is %.0f reads "
                                "(at most %.0f), and %.1f bytes a block",
                                count, lost, count / 1000, report.seconds, report.seconds / read,
                                most_reads, bytes));
  printf(
      "  the target works at %.0f%% of its pace, and stalls for at most %.1f ms, against %.1f ms "
      "when it is not inspected\n",
      100 * inspected.per_second / alone.per_second, inspected.stall_ms, alone.stall_ms);
  return report.seconds;
}

}  // namespace
}  // namespace mlbpf

int main(int argc, char** argv) {
  const int64_t count = argc > 1 ? std::stoll(argv[1]) : 10'000'000;
  mlbpf::test::Targets targets;
  for (const char* shape : {"table", "tree", "shuffled"})
    mlbpf::MeasureOnePass(shape, count, targets);
  const double small = mlbpf::MeasureBusy(count, 60, targets);
  // Ten million blocks are a little more than 1 GiB.
  const double large = mlbpf::MeasureBusy(count * 38 / 10, 75, targets);
  targets.Check(
      large <= 5 * small,
      absl::StrFormat("4 GiB takes %.1f times as long as 1 GiB (at most 5)", large / small));
  return targets.status();
}
