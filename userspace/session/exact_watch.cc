#include "session/exact_watch.h"

#include <unistd.h>

#include "capture/lifecycle.h"
#include "session/follower.h"
#include "session/low_memory.h"

namespace mlbpf {
namespace {

// So many programs can start while mlbpf is busy with something else.
constexpr int kSpareSlots = 4096;

class ExactWatch : public Watch {
 public:
  ExactWatch(Session& session, std::unique_ptr<SharedProbes> probes,
             std::unique_ptr<Lifecycle> lifecycle)
      : session_(session),
        tracer_(session.instruments().tracer),
        probes_(std::move(probes)),
        lifecycle_(std::move(lifecycle)) {
    session.HoldEventsAtChanges();
    session.UseSharedProbes(probes_.get());
    RefillSlots();
    ProbeOwnFiles();
    AdoptStrangers();
  }

  bool Advance() override {
    session_.HandleChanges([this](const ProcessChange& change) { Handle(change); });
    RefillSlots();
    return false;
  }

  void Tend() override {
    AdoptStrangers();
    urgent_ |= low_memory_.Rings({traced_.rbegin(), traced_.rend()});
  }

  bool WantsSnapshot() override { return std::exchange(urgent_, false); }
  void SetPolicy(Policy) override {}
  absl::Status Add(pid_t pid) override {
    RETURN_IF_ERROR(CheckAttachable(pid));
    if (traced_.contains(pid)) session_.MarkAsked(pid);
    return absl::OkStatus();
  }
  absl::Status Remove(pid_t) override {
    return absl::FailedPreconditionError("under --exact every process carries the probes");
  }
  WatchStatus Status() const override {
    return {.exact = true,
            .traced = static_cast<int>(traced_.size()),
            .shortages = tracer_.shortages().Current()};
  }

 private:
  void RefillSlots() {
    for (; spare_slots_ < kSpareSlots; ++spare_slots_) {
      const std::optional<uint32_t> index = tracer_.maps().free_slots().Take();
      if (!index) return;
      PrepareSlot(tracer_, tracer_.maps().process(*index), /*from_first_instruction=*/true);
      lifecycle_->AddSpareSlot(*index);
    }
  }

  // Most programs to come have mlbpf's loader and C library, whatever runs now.
  void ProbeOwnFiles() {
    const auto self = ProbedProcess::Create(tracer_, getpid());
    if (!self.ok()) return;
    (*self)->RelyOn(*probes_);
    (*self)->BeginProgram(/*from_first_instruction=*/false);
    (*self)->Discover(/*held=*/false);
  }

  // Those that were there first, and those that found no spare slot.
  void AdoptStrangers() {
    const std::vector<pid_t> pids = ListProcesses().value_or(std::vector<pid_t>());
    session_.HandleEvents();
    Advance();
    for (const pid_t pid : pids) {
      if (traced_.contains(pid) || borrowing_.contains(pid) || OldestLiveThread(pid) == 0 ||
          IsMlbpfs(pid)) {
        continue;
      }
      const absl::StatusOr<ProbedProcess*> process = session_.Add(pid);
      if (!process.ok()) {
        tracer_.shortages().Note(process.status());
        continue;
      }
      (*process)->RelyOn(*probes_);
      session_.BeginProgram(pid, /*from_first_instruction=*/false);
      if (!lifecycle_->GiveSlot(pid, (*process)->slot())) {
        session_.AbandonProgram(pid);
        session_.Remove(pid);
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
    session_.Remove(change.pid, {.state = exec ? Moment::State::kReplaced : Moment::State::kGone,
                                 .out_of_memory = change.out_of_memory});
    traced_.erase(change.pid);
    borrowing_.erase(change.pid);
    if (change.slot) {
      --spare_slots_;
      session_.Claim(*probes_, change);
      session_.Find(change.pid)->Discover(/*held=*/false);
      traced_.insert(change.pid);
    } else if (change.kind == Kind::kVfork) {
      borrowing_.insert(change.pid);
    } else if (change.kind != Kind::kExit) {
      session_.AddUntraced(
          change.pid,
          absl::ResourceExhaustedError("programs started faster than mlbpf could follow"),
          change.name);
    }
  }

  Session& session_;
  Tracer& tracer_;
  const std::unique_ptr<SharedProbes> probes_;
  const std::unique_ptr<Lifecycle> lifecycle_;
  LowMemoryAlarm low_memory_;
  std::set<pid_t> traced_;
  std::set<pid_t> borrowing_;  // Children of vfork, whose calls are their parents' until they exec.
  int spare_slots_ = 0;
  bool urgent_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Watch>> StartExactWatch(Session& session) {
  Tracer& tracer = session.instruments().tracer;
  ASSIGN_OR_RETURN(std::unique_ptr<SharedProbes> probes, SharedProbes::Create(tracer));
  ASSIGN_OR_RETURN(std::unique_ptr<Lifecycle> lifecycle,
                   Lifecycle::Start(tracer.maps(), Lifecycle::Scope::kEveryone));
  return std::make_unique<ExactWatch>(session, std::move(probes), std::move(lifecycle));
}

}  // namespace mlbpf
