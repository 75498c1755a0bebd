#include "collector/exact_monitor.h"

#include <unistd.h>

#include "collector/attacher.h"
#include "probes/process_events.h"
#include "proc/identity.h"
#include "proc/low_memory.h"

namespace mlbpf {
namespace {

// So many programs can start while mlbpf is busy with something else.
constexpr int kSpareSlots = 4096;

class ExactMonitor : public SystemMonitor {
 public:
  ExactMonitor(Collector& collector, std::unique_ptr<SharedProbes> probes,
               std::unique_ptr<ProcessEvents> process_events)
      : collector_(collector),
        engine_(collector.context().engine),
        probes_(std::move(probes)),
        process_events_(std::move(process_events)) {
    collector.events().HoldEventsAtChanges();
    collector.UseSharedProbes(probes_.get());
    RefillSlots();
    ProbeOwnFiles();
    AdoptUnknownProcesses();
  }

  bool Advance() override {
    collector_.events().HandleChanges([this](const ProcessChange& change) { Handle(change); });
    RefillSlots();
    return false;
  }

  void OnTick() override {
    AdoptUnknownProcesses();
    urgent_ |= low_memory_.ShouldSnapshot({traced_.rbegin(), traced_.rend()});
  }

  bool WantsSnapshot() override { return std::exchange(urgent_, false); }
  void SetPolicy(MonitorPolicy) override {}
  absl::Status Add(pid_t pid) override {
    RETURN_IF_ERROR(CheckAttachable(pid));
    if (traced_.contains(pid)) collector_.processes().MarkAsked(pid);
    return absl::OkStatus();
  }
  absl::Status Remove(pid_t) override {
    return absl::FailedPreconditionError("under --exact every process carries the probes");
  }
  MonitorStatus Status() const override {
    return {.exact = true,
            .traced = static_cast<int>(traced_.size()),
            .shortages = engine_.shortages().Current()};
  }

 private:
  void RefillSlots() {
    for (; spare_slots_ < kSpareSlots; ++spare_slots_) {
      const std::optional<uint32_t> index = engine_.maps().free_slots().Take();
      if (!index) return;
      PrepareSlot(engine_, engine_.maps().process(*index), /*from_first_instruction=*/true);
      process_events_->AddSpareSlot(*index);
    }
  }

  // Most programs to come have mlbpf's loader and C library, whatever runs now.
  void ProbeOwnFiles() {
    const auto self = ProbedProcess::Create(engine_, getpid());
    if (!self.ok()) return;
    (*self)->RelyOn(*probes_);
    (*self)->BeginProgram(/*from_first_instruction=*/false);
    (*self)->Discover(/*held=*/false);
  }

  // Those that were there first, and those that found no spare slot.
  void AdoptUnknownProcesses() {
    const std::vector<pid_t> pids = ListProcesses().value_or(std::vector<pid_t>());
    collector_.events().Dispatch();
    Advance();
    for (const pid_t pid : pids) {
      if (traced_.contains(pid) || borrowing_.contains(pid) || OldestLiveThread(pid) == 0 ||
          IsOwnProcess(pid)) {
        continue;
      }
      const absl::StatusOr<ProbedProcess*> process = collector_.processes().Add(pid);
      if (!process.ok()) {
        engine_.shortages().Note(process.status());
        continue;
      }
      (*process)->RelyOn(*probes_);
      collector_.processes().BeginProgram(pid, /*from_first_instruction=*/false);
      if (!process_events_->GiveSlot(pid, (*process)->slot())) {
        collector_.processes().AbandonProgram(pid);
        collector_.processes().Remove(pid);
        continue;
      }
      (*process)->Discover(/*held=*/false);
      traced_.insert(pid);
    }
  }

  void Handle(const ProcessChange& change) {
    using Kind = ProcessChange::Kind;
    if (change.kind == Kind::kAnchorExit) return;
    urgent_ |= change.out_of_memory;
    const bool exec = change.kind == Kind::kExec || change.kind == Kind::kExecFromThread;
    collector_.processes().Remove(
        change.pid, {.kind = exec ? ProcessState::Kind::kReplaced : ProcessState::Kind::kGone,
                     .out_of_memory = change.out_of_memory});
    traced_.erase(change.pid);
    borrowing_.erase(change.pid);
    if (change.slot) {
      --spare_slots_;
      collector_.processes().AddFromSharedProbes(*probes_, change);
      collector_.processes().Find(change.pid)->Discover(/*held=*/false);
      traced_.insert(change.pid);
    } else if (change.kind == Kind::kVfork) {
      borrowing_.insert(change.pid);
    } else if (change.kind != Kind::kExit) {
      collector_.processes().AddUntraced(
          change.pid,
          absl::ResourceExhaustedError("programs started faster than mlbpf could follow"),
          change.name);
    }
  }

  Collector& collector_;
  ProbeEngine& engine_;
  const std::unique_ptr<SharedProbes> probes_;
  const std::unique_ptr<ProcessEvents> process_events_;
  LowMemoryAlarm low_memory_;
  std::set<pid_t> traced_;
  std::set<pid_t> borrowing_;  // Children of vfork, whose calls are their parents' until they exec.
  int spare_slots_ = 0;
  bool urgent_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SystemMonitor>> StartExactMonitor(Collector& collector) {
  ProbeEngine& engine = collector.context().engine;
  ASSIGN_OR_RETURN(std::unique_ptr<SharedProbes> probes, SharedProbes::Create(engine));
  ASSIGN_OR_RETURN(std::unique_ptr<ProcessEvents> process_events,
                   ProcessEvents::Start(engine.maps(), ProcessEvents::Scope::kEveryone));
  return std::make_unique<ExactMonitor>(collector, std::move(probes), std::move(process_events));
}

}  // namespace mlbpf
