#include "probes/trap_cost.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "probes/self_test.h"

namespace mlbpf {
namespace {

constexpr int kExtraFrames = 10;
constexpr int kPairsInBatch = 100;
constexpr int kBatches = 15;

[[gnu::noinline]] void AllocateAtDepth(int frames) {
  if (frames > 0) {
    AllocateAtDepth(frames - 1);
  } else {
    for (int pair = 0; pair < kPairsInBatch; ++pair) {
      void* volatile block = malloc(64);
      free(block);
    }
  }
  asm volatile("");  // No tail call.
}

// A static program that has been stripped does not say where its allocator is.
absl::Status NameOwnAllocator(ProbeEngine& engine) {
  ASSIGN_OR_RETURN(Fd exe, OpenFile("/proc/self/exe", O_RDONLY));
  ASSIGN_OR_RETURN(const std::string path, ProcessDir(getpid()).ReadLink("exe"));
  ObjectFile& file = engine.files().Add(std::move(exe), path, nullptr);
  if (file.summary().has_interpreter || file.Symbol("malloc")) return absl::OkStatus();
  // On MIPS nothing tells their size either, but the probes need only their beginning.
  constexpr uint64_t kPrologueBytes = 128;
  file.AddFunction("malloc", reinterpret_cast<uintptr_t>(&malloc), kPrologueBytes);
  file.AddFunction("free", reinterpret_cast<uintptr_t>(&free), kPrologueBytes);
  return absl::OkStatus();
}

}  // namespace

TrapCost SplitTrapCost(double seconds, Traps traps, double step) {
  // The two were measured apart, so noise could leave nothing for the traps themselves.
  constexpr double kLeastShare = 1.0 / 8;
  const double unstepped = std::max(seconds - step * traps.stepped, seconds * kLeastShare);
  TrapCost cost = {.stepped_weight =
                       static_cast<uint32_t>(std::ceil(step * traps.all / unstepped))};
  cost.seconds = seconds / cost.Weigh(traps);
  return cost;
}

absl::StatusOr<TrapCost> MeasureTrapCost(ProbeEngine& engine) {
  engine.maps().CountTraps();
  RETURN_IF_ERROR(NameOwnAllocator(engine));
  ASSIGN_OR_RETURN(std::unique_ptr<ProbedProcess> self, ProbedProcess::Create(engine, getpid()));
  self->BeginProgram(/*from_first_instruction=*/false);
  self->Discover(/*held=*/true);
  struct Batch {
    double seconds;
    Traps traps;
  };
  std::vector<Batch> batches;
  for (int batch = 0; batch < kBatches; ++batch) {
    const Traps before = self->traps();
    const double start = ThreadCpuSeconds();
    AllocateAtDepth(kExtraFrames);
    const double seconds = ThreadCpuSeconds() - start;
    const Traps traps = {self->traps().all - before.all, self->traps().stepped - before.stepped};
    if (traps.all > 0) batches.push_back({seconds, traps});
  }
  const ProgramId program = self->program();
  std::vector<std::string> why = self->coverage().failures;
  why.insert(why.begin(), "cannot measure the cost of a probe");
  self.reset();
  engine.records().Forget({program});
  if (batches.empty()) {
    return WithHint(absl::FailedPreconditionError(absl::StrJoin(why, ": ")),
                    "--obj and --symbols-prefix must leave mlbpf's own allocator traceable");
  }
  std::ranges::sort(batches, {}, &Batch::seconds);
  const Batch& median = batches[batches.size() / 2];
  ASSIGN_OR_RETURN(const double step,
                   MeasureSteppedTrap(*engine.options().link_method, engine.closer()));
  const TrapCost cost = SplitTrapCost(median.seconds, median.traps, step);
  engine.maps().SetSteppedWeight(cost.stepped_weight);
  return cost;
}

}  // namespace mlbpf
