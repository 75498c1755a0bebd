#include "capture/probed_process.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "capture/processor.h"

namespace mlbpf {

pid_t OldestLiveThread(pid_t pid, pid_t except) {
  for (const pid_t thread : ProcessDir(pid).List("task").value_or(std::vector<int>())) {
    if (thread != except && ProcessDir(thread).ReadLink("exe").ok()) return thread;
  }
  return 0;
}

absl::StatusOr<std::unique_ptr<ProbedProcess>> ProbedProcess::Create(Tracer& tracer, pid_t pid) {
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd.valid()) return ErrnoError(absl::StrCat("cannot open pid ", pid));
  RETURN_IF_ERROR(tracer.records().Open());
  const std::optional<uint32_t> slot = tracer.maps().free_slots().Take();
  if (!slot) {
    return absl::ResourceExhaustedError(absl::StrCat("more than ", tracer.options().sizes.processes,
                                                     " processes are being traced"));
  }
  return std::unique_ptr<ProbedProcess>(new ProbedProcess(tracer, pid, std::move(pidfd), *slot));
}

void PrepareSlot(Tracer& tracer, abi::Process& slot, bool from_first_instruction) {
  slot.id = static_cast<uint32_t>(tracer.NewProgramId());
  slot.unloads = slot.code_unloads = slot.releases_only = 0;
  slot.live_bytes = slot.peak_bytes = slot.dropped = slot.open_calls = 0;
  slot.traps = slot.stepped_traps = slot.trap_limit = 0;
  slot.complete_heaps = from_first_instruction ? UINT64_MAX : 0;
  slot.judge_pairing = true;
  slot.word_size = sizeof(void*);
}

std::unique_ptr<ProbedProcess> ProbedProcess::Claim(Tracer& tracer, SharedProbes& shared,
                                                    const ProcessChange& start,
                                                    const ProbedProcess* parent) {
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, start.pid, 0)));
  std::unique_ptr<ProbedProcess> process(
      new ProbedProcess(tracer, start.pid, std::move(pidfd), start.slot->index));
  process->RelyOn(shared);
  process->epoch_ = start.slot->epoch;
  process->started_ns_ = start.slot->since_ns;
  process->sight_.every_block = process->from_first_instruction_ = !start.exe.empty();
  process->code_ = parent ? std::make_unique<CodeMap>(*parent->code_)
                          : std::make_unique<CodeMap>(tracer.files(), ProcessDir(start.pid));
  CodeMap& code = *process->code_;
  if (!start.exe.empty()) {
    code.Set(code.ReadExecutable(start.exe, process->shared_.executable_start));
  }
  // Until the loader's list comes, what the kernel said of the address space is the better guess.
  if (parent != nullptr) process->Publish();
  process->ProbeNewFiles(/*held=*/false);
  return process;
}

ProbedProcess::ProbedProcess(Tracer& tracer, pid_t pid, Fd pidfd, uint32_t slot)
    : tracer_(tracer),
      pid_(pid),
      pidfd_(std::move(pidfd)),
      slot_(slot),
      shared_(tracer.maps().process(slot)) {
  ResetAnchor();
}

ProbedProcess::~ProbedProcess() {
  Silence();
  lent_.clear();
  probes_.reset();
  tracer_.maps().PublishCode(shared_, {});
  tracer_.maps().free_slots().Give(slot_);
}

bool ProbedProcess::HasExited() const {
  pollfd exit = {pidfd_.get(), POLLIN};
  return !pidfd_.valid() || poll(&exit, 1, 0) > 0;
}

bool ProbedProcess::HasProbes() const {
  return std::ranges::any_of(probed_, [](const ProbePlan* plan) { return !plan->probes.empty(); });
}

void ProbedProcess::ResetAnchor() {
  const pid_t thread = OldestLiveThread(pid_);
  const bool on_main = thread == pid_ || thread == 0;
  probes_ = std::make_unique<ProbeSet>(tracer_, slot_, on_main ? pid_ : thread,
                                       on_main ? *tracer_.options().link_method : LinkMethod::kPerf,
                                       shared_.rank);
}

void ProbedProcess::MoveAnchor(pid_t thread) {
  auto moved =
      std::make_unique<ProbeSet>(tracer_, slot_, thread, LinkMethod::kPerf, probes_->rank() + 1);
  if (const absl::Status status = moved->AddAllOf(*probes_, epoch_); !status.ok()) {
    // Unless the whole process is ending, calls may go unseen from here on.
    if (OldestLiveThread(pid_, anchor()) == 0) return;
    Shared(shared_.complete_heaps) = 0;
    ++Shared(shared_.dropped);
    return;
  }
  moved->Arm();
  Shared(shared_.rank) = moved->rank();
  probes_ = std::move(moved);
}

void ProbedProcess::Silence() { ++Shared(shared_.epoch); }

void ProbedProcess::LimitTraps(uint64_t limit) {
  __u64 old = Shared(shared_.trap_limit);
  if (old != abi::kLimitPassed) Shared(shared_.trap_limit).compare_exchange_strong(old, limit);
}

void ProbedProcess::StopRecording() {
  Shared(shared_.releases_only) = true;
  probes_->KeepOnlyReleases();
}

void ProbedProcess::Detach() {
  Silence();
  ResetAnchor();
}

bool ProbedProcess::ProgramIsOver() const { return Shared(shared_.epoch) != epoch_; }

void ProbedProcess::BeginProgram(bool from_first_instruction) {
  epoch_ = ++Shared(shared_.epoch);
  lent_.clear();
  // The kernel closes perf events at the exec of a privileged program, without a word.
  if (anchor_is_vital()) ResetAnchor();
  probes_->KeepOnlySystemFiles();
  // The old links would follow it to the new addresses, in a lane that it may be sharing.
  if (kOnMips && from_first_instruction) tracer_.closer().Wait();

  PrepareSlot(tracer_, shared_, from_first_instruction);
  unloads_ = unloads_at_recovery_ = 0;
  from_first_instruction_ = from_first_instruction;
  code_ = std::make_unique<CodeMap>(tracer_.files(), ProcessDir(anchor()));
  probed_.clear();
  tail_imports_.clear();
  unmapped_.clear();
  sight_ = {.every_block = from_first_instruction};
}

// What /proc shows is of use only if nothing has been unloaded since the event being handled.
bool ProbedProcess::Discover(bool held) {
  if (Shared(shared_.unloads) != unloads_) return false;
  std::vector<LoadedCode> code = code_->ReadFromProc(ProcessDir(anchor()));
  if (code.empty() || Shared(shared_.unloads) != unloads_ || ProgramIsOver() || HasExited()) {
    return false;
  }
  Adopt(std::move(code), held);
  return true;
}

void ProbedProcess::NoteLibraries(const LoadedLibraries& list) {
  if (list.unloads < unloads_) return;
  const bool missed_an_unload = list.unloads > unloads_ + 1;
  unloads_ = list.unloads;
  if (!Discover(/*held=*/false)) Adopt(code_->ReadFromList(list, missed_an_unload), /*held=*/false);
}

void ProbedProcess::RecoverCode() {
  const uint32_t unloads = Shared(shared_.unloads);
  // On MIPS nothing tells of an unload, so the code is read anew whenever it has been at work.
  const bool has_run = kOnMips && std::exchange(traps_at_recovery_, traps().all) != traps().all;
  // The news of a recent unload is still on its way, behind stacks that need the old code.
  const bool is_old = std::exchange(unloads_at_recovery_, unloads) == unloads;
  if ((unloads == unloads_ || !is_old) && !has_run) return;
  unloads_ = unloads;
  Discover(/*held=*/false);
}

void ProbedProcess::Adopt(std::vector<LoadedCode> code, bool held) {
  if (code != code_->code()) {
    code_->Set(std::move(code));
    unmapped_.clear();
    Publish();
  }
  Shared(shared_.code_unloads) = unloads_;
  // Libraries that came before the loader's hook was probed have not been announced.
  if ((shared_probes_ || !ProgramIsOver()) && ProbeNewFiles(held) && !held) Discover(held);
}

void ProbedProcess::Publish() {
  // How far below the lowest library so far another may yet be mapped.
  constexpr uint64_t kLibraryRoom = uint64_t{1} << 40;
  constexpr uint64_t kLowestCode = 1 << 16;
  std::vector<abi::CodeRange> ranges;
  AddressRange executable = {UINT64_MAX, 0};
  uint64_t lowest_library = UINT64_MAX;
  for (const LoadedCode& loaded : code_->code()) {
    abi::CodeRange& range = ranges.emplace_back(
        abi::CodeRange{loaded.range.start, loaded.range.end, loaded.bias, 0, 0, loaded.permanent});
    if (loaded.file != nullptr) {
      range.module = static_cast<uint32_t>(loaded.file->id());
      range.rows = tracer_.maps().LoadRows(*loaded.file);
      // Without room for its table, the stacks that pass through it are copied.
      if (range.rows == 0 && !loaded.file->unwind_table().rows.empty()) ranges.pop_back();
    }
    if (loaded.executable) {
      executable = {std::min(executable.start, loaded.range.start), loaded.range.end};
      shared_.word_size = loaded.file->word_size();
    } else {
      lowest_library = std::min(lowest_library, loaded.range.start);
    }
  }
  shared_.executable_start = executable.start;
  shared_.executable_end = executable.end;
  shared_.library_floor = std::max(lowest_library, kLibraryRoom + kLowestCode) - kLibraryRoom;
  tracer_.maps().PublishCode(shared_, ranges);
}

bool ProbedProcess::ProbeNewFiles(bool held) {
  ProbePlanner& planner = tracer_.planner();
  const size_t probed_at_first = probed_.size();
  for (const std::string& path : code_->refused()) {
    const std::string limit = path + " cannot be read, so an allocator in it would go unseen";
    if (std::ranges::count(sight_.limits, limit) != 0) continue;
    Shared(shared_.complete_heaps) = 0;
    sight_.every_block = false;
    sight_.limits.push_back(limit);
  }
  bool found_loader = false;
  for (const LoadedCode& loaded : code_->code()) {
    if (loaded.file == nullptr || probed_.contains(&planner.Plan(*loaded.file))) continue;
    found_loader |= planner.Plan(*loaded.file).is_loader;
    if (loaded.file->summary().written_in_go) {
      sight_.limits.push_back(loaded.file->path() + " is written in Go, whose heap is not traced");
    }
    Probe(*loaded.file, planner.Plan(*loaded.file), held);
  }
  // A function that a traced one jumps to may itself jump on, into any file.
  for (size_t before = probed_at_first; before != probed_.size();) {
    before = probed_.size();
    for (const std::string& function : std::set(tail_imports_)) {
      for (const LoadedCode& loaded : code_->code()) {
        if (loaded.file) Probe(*loaded.file, planner.PlanReturns(*loaded.file, function), held);
      }
    }
  }
  // Had the process gone, its pid might have been another's by the time of the links.
  if (probed_.size() != probed_at_first && !HasExited()) probes_->Arm();
  return found_loader;
}

void ProbedProcess::Probe(ObjectFile& file, const ProbePlan& plan, bool held) {
  if (!probed_.insert(&plan).second) return;
  if (plan.replaces_new) Shared(shared_.judge_pairing) = false;
  if (shared_probes_ != nullptr && !plan.probes.empty()) {
    held = shared_probes_->Require(file, plan).value_or(UINT64_MAX) < started_ns_;
  }
  if (!held && plan.heaps != 0 && from_first_instruction_) {
    Shared(shared_.complete_heaps) &= ~plan.heaps;
    sight_.every_block &= plan.allocators.empty();
    sight_.limits.push_back(file.path() + " was loaded late, so its first calls went unseen");
  }
  tail_imports_.insert(plan.tail_imports.begin(), plan.tail_imports.end());

  absl::Status status = plan.status;
  if (status.ok() && !plan.probes.empty()) status = Attach(file, plan);
  if (!status.ok()) {
    Shared(shared_.complete_heaps) = 0;
    sight_.every_block = false;
    if (OldestLiveThread(pid_) != 0) {
      sight_.failures.push_back(absl::StrCat("cannot probe ", file.path(), ": ", status.message()));
    }
    return;
  }
  for (const std::string& name : plan.allocators) {
    sight_.allocators.push_back(name);
    sight_.armed_ns = MonotonicNanos();
  }
}

absl::Status ProbedProcess::Attach(ObjectFile& file, const ProbePlan& plan) {
  if (shared_probes_ != nullptr) return shared_probes_->Require(file, plan).status();
  if (!kOnMips) return probes_->Add(file, {&plan}, epoch_);
  std::set<uint64_t> biases;
  for (const LoadedCode& loaded : code_->code()) {
    if (loaded.file == &file) biases.insert(loaded.bias);
  }
  if (biases.size() != 1) return absl::FailedPreconditionError("it is loaded more than once");
  ASSIGN_OR_RETURN(const Lane lane, tracer_.lanes().Take(file, *biases.begin()));
  return probes_->Add(file, lane, epoch_);
}

void ProbedProcess::LendTo(pid_t child) {
  // Perf uprobes go by memory and not by process, so they serve the child already.
  if (probes_->method() == LinkMethod::kPerf) return;
  auto lent = std::make_unique<ProbeSet>(tracer_, slot_, child, probes_->method(), probes_->rank());
  if (!lent->AddAllOf(*probes_, epoch_).ok()) return;
  lent->Arm();
  lent_[child] = std::move(lent);
}

// True if the address has turned out to be code that no loader announced.
bool ProbedProcess::LearnAddress(uint64_t pc) {
  return pc != 0 && unmapped_.insert(pc).second && Discover(/*held=*/false) && code_->Find(pc - 1);
}

RawStack ProbedProcess::Unwind(const CopiedStack& copy) {
  while (true) {
    Unwound result = UnwindCopy(copy, *code_, word_size(), tracer_.options().depth);
    if (!LearnAddress(result.unmapped_pc)) return std::move(result.stack);
  }
}

RawStack ProbedProcess::Unwind(const TracedStack& trace) {
  const std::vector<uint64_t> chain = tracer_.maps().ReadTrace(trace.trace);
  while (true) {
    Unwound result = ResolveFramePointers(trace.pc, chain, *code_, tracer_.options().depth);
    if (!LearnAddress(result.unmapped_pc)) return std::move(result.stack);
  }
}

}  // namespace mlbpf
