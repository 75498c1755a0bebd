#include "probes/probed_process.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "arch/processor.h"
#include "base/clock.h"
#include "model/runtime.h"
#include "probes/probe_plan.h"
#include "proc/stat_file.h"
#include "runtimes/runtimes.h"

namespace mlbpf {

void Epoch::End() const {
  uint32_t expected = number_;
  Shared(engine_.maps().process(slot_).epoch).compare_exchange_strong(expected, number_ + 1);
  engine_.links().Cut(slot_, number_);
}

absl::StatusOr<std::unique_ptr<ProbedProcess>> ProbedProcess::Create(ProbeEngine& engine,
                                                                     pid_t pid) {
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd.valid()) return ErrnoError(absl::StrCat("cannot open pid ", pid));
  RETURN_IF_ERROR(engine.records().Open());
  const std::optional<uint32_t> slot = engine.maps().free_slots().Take();
  if (!slot) {
    return absl::ResourceExhaustedError(absl::StrCat("more than ", engine.options().sizes.processes,
                                                     " processes are being traced"));
  }
  return std::unique_ptr<ProbedProcess>(new ProbedProcess(engine, pid, std::move(pidfd), *slot));
}

void PrepareSlot(ProbeEngine& engine, abi::Process& slot, bool from_first_instruction) {
  slot.id = static_cast<uint32_t>(engine.NewProgramId());
  slot.unloads = slot.code_unloads = slot.releases_only = 0;
  slot.live_bytes = slot.peak_bytes = slot.dropped = slot.open_calls = 0;
  slot.traps = slot.stepped_traps = slot.trap_limit = 0;
  slot.aim_count = slot.missed_faults = 0;
  slot.faults = slot.walked_faults = slot.fault_limit = 0;
  slot.complete_heaps = from_first_instruction ? UINT64_MAX : 0;
  slot.judge_pairing = true;
  slot.python.interpreters = slot.has_jit = 0;
  slot.word_size = sizeof(void*);
}

std::unique_ptr<ProbedProcess> ProbedProcess::FromSharedProbes(ProbeEngine& engine,
                                                               SharedProbes& shared,
                                                               const ProcessChange& start,
                                                               const ProbedProcess* parent) {
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, start.pid, 0)));
  std::unique_ptr<ProbedProcess> process(
      new ProbedProcess(engine, start.pid, std::move(pidfd), start.slot->index));
  process->RelyOn(shared);
  process->epoch_ = start.slot->epoch;
  process->started_ns_ = start.slot->since_ns;
  process->program_start_ = parent ? parent->program_start_ : MonotonicSeconds();
  process->coverage_.every_block = process->from_first_instruction_ = !start.exe.empty();
  process->code_ = parent ? std::make_unique<CodeMap>(*parent->code_)
                          : std::make_unique<CodeMap>(engine.files(), ProcessDir(start.pid));
  CodeMap& code = *process->code_;
  if (!start.exe.empty()) {
    code.Set(code.ReadExecutable(start.exe, process->shared_.executable_start));
  }
  // Until the loader's list comes, what the kernel said of the address space is the better guess.
  if (parent != nullptr) process->Publish();
  process->ProbeNewFiles(/*held=*/false);
  return process;
}

ProbedProcess::ProbedProcess(ProbeEngine& engine, pid_t pid, Fd pidfd, uint32_t slot)
    : engine_(engine),
      pid_(pid),
      pidfd_(std::move(pidfd)),
      slot_(slot),
      shared_(engine.maps().process(slot)) {
  const absl::StatusOr<StatFile> stat = ReadStatFile(ProcessDir(pid));
  program_start_ = MonotonicSeconds() - (stat.ok() ? stat->AgeSeconds() : 0);
  ResetAnchor();
}

ProbedProcess::~ProbedProcess() {
  Silence();
  lent_.clear();
  probes_.reset();
  engine_.maps().PublishCode(shared_, {});
  engine_.maps().ReleaseSlot(slot_);
}

bool ProbedProcess::HasExited() const {
  pollfd exit = {pidfd_.get(), POLLIN};
  return !pidfd_.valid() || poll(&exit, 1, 0) > 0;
}

size_t ProbedProcess::CountProbes() const {
  size_t count = 0;
  for (const auto& [plan, file] : probed_) count += plan->probes.size();
  return count;
}

void ProbedProcess::ResetAnchor() {
  const pid_t thread = OldestLiveThread(pid_);
  const bool on_main = thread == pid_ || thread == 0;
  probes_ = std::make_unique<ProbeSet>(engine_, slot_, on_main ? pid_ : thread,
                                       on_main ? *engine_.options().link_method : LinkMethod::kPerf,
                                       shared_.rank);
}

void ProbedProcess::MoveAnchor(pid_t thread) {
  auto moved =
      std::make_unique<ProbeSet>(engine_, slot_, thread, LinkMethod::kPerf, probes_->rank() + 1);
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

void ProbedProcess::ExpectAimedWindow(std::span<const abi::SizeRange> aims) {
  probes_->SetParts({PlanPart::kAllocations});
  shared_.aim_count = std::min<uint32_t>(aims.size(), abi::kMaxAims);
  std::copy_n(aims.begin(), shared_.aim_count, shared_.aims);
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
  if (anchor_is_required()) ResetAnchor();
  if (engine_.options().holds_execs) {
    probes_->KeepOnlySystemFiles();
  } else {
    probes_->Remove(nullptr);
  }
  // The old links would follow it to the new addresses, in a probe slot that it may be sharing.
  if (kOnMips && from_first_instruction) engine_.closer().Wait();

  PrepareSlot(engine_, shared_, from_first_instruction);
  unloads_ = unloads_at_recovery_ = 0;
  from_first_instruction_ = from_first_instruction;
  code_ = std::make_unique<CodeMap>(engine_.files(), ProcessDir(anchor()));
  has_started_up_ = has_plugins_ = false;
  runtime_.clear();
  python_ = absl::NotFoundError("");
  knows_pairings_ = true;
  probed_.clear();
  kept_off_.clear();
  unloaded_heaps_.clear();
  copies_ = {};
  unmapped_.clear();
  coverage_ = {.every_block = from_first_instruction};
}

void ProbedProcess::InheritFrom(const ProbedProcess& parent) {
  program_start_ = parent.program_start_;
  has_plugins_ = parent.has_plugins_;
  has_started_up_ = parent.has_started_up_;
  copies_ = parent.copies_;
  if (!parent.coverage_.refusal.ok()) Refuse(parent.coverage_.refusal);
}

// What /proc shows is of use only if nothing has been unloaded since the event being handled.
bool ProbedProcess::Discover(bool held) {
  if (Shared(shared_.unloads) != unloads_) return false;
  std::vector<LoadedCode> code = code_->ReadFromProc(ProcessDir(anchor()));
  if (Shared(shared_.unloads) != unloads_ || ProgramIsOver() || HasExited()) return false;
  if (code.empty()) {
    if (!code_->unread().ok()) ProbeNewFiles(held);
    return false;
  }
  Adopt(std::move(code), held);
  return true;
}

void ProbedProcess::NoteLibraries(const LoadedLibraries& list) {
  if (list.unloads < unloads_) return;
  const bool missed_an_unload = list.unloads > unloads_ + 1;
  std::set<ObjectFile*> unloaded;
  if (std::exchange(unloads_, list.unloads) != list.unloads) {
    for (const auto& [plan, file] : probed_) unloaded.insert(file);
  }
  if (!Discover(/*held=*/false)) Adopt(code_->ReadFromList(list, missed_an_unload), /*held=*/false);
  has_started_up_ = true;
  // A library whose code has been moved is gone from the maps too, but its copy is still in use.
  for (const auto& [plan, file] : probed_) unloaded.erase(file);
  for (const ObjectFile* file : unloaded) copies_.Remove(*file);
}

void ProbedProcess::RecoverCode() {
  // The links that were kept through an exec have not been needed.
  if (!ProgramIsOver()) probes_->KeepOnlyEpoch(epoch_);
  const LoadedCode* program = code_->FindProgram();
  const bool has_moved = program != nullptr && !engine_.options().holds_execs &&
                         IsProbed(*program->file) && engine_.executables().HasMoved(*program->file);
  if (!coverage_.waiting.empty() || has_moved) Discover(/*held=*/false);
  const uint32_t unloads = Shared(shared_.unloads);
  // On MIPS nothing tells of an unload, so the code is read anew whenever it has been at work.
  const bool has_run = kOnMips && std::exchange(traps_at_recovery_, traps().all) != traps().all;
  // A recent unload event is still on its way, behind stacks that need the old code.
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
    RemoveUnmappedFiles();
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
      const absl::StatusOr<uint32_t> rows = engine_.maps().LoadRows(*loaded.file);
      engine_.shortages().Note(rows.status());
      range.rows = rows.value_or(0);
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
  PublishRuntime();
  engine_.maps().PublishCode(shared_, ranges);
}

void ProbedProcess::PublishRuntime() {
  runtime_ = FindRuntime(code_->code()).name;
  shared_.has_jit = runtime_ == kNode || runtime_ == kJava;
  python_ = FindPython(code_->code());
  // The probes look at the address first.
  abi::PythonLayout layout = python_.ok() ? python_->layout : abi::PythonLayout();
  const __u64 interpreters = std::exchange(layout.interpreters, 0);
  if (interpreters == shared_.python.interpreters) return;
  shared_.python = layout;
  Shared(shared_.python.interpreters) = interpreters;
}

void ProbedProcess::AddFilesTo(std::set<ModuleId>& in_use, std::set<ModuleId>& known) const {
  if (code_ != nullptr) code_->AddFilesTo(in_use, known);
  probes_->AddFilesTo(in_use);
  for (const auto& [child, lent] : lent_) lent->AddFilesTo(in_use);
  copies_.AddFilesTo(in_use);
}

void ProbedProcess::LendTo(pid_t child) {
  // Perf uprobes go by memory and not by process, so they serve the child already.
  if (probes_->method() == LinkMethod::kPerf) return;
  auto lent = std::make_unique<ProbeSet>(engine_, slot_, child, probes_->method(), probes_->rank());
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
    Unwound result =
        UnwindCopy(copy, *code_, word_size(), engine_.options().depth, shared_.has_jit != 0);
    if (!LearnAddress(result.unmapped_pc)) return std::move(result.stack);
  }
}

RawStack ProbedProcess::Unwind(const FramePointerStack& trace) {
  const std::vector<uint64_t> chain = engine_.maps().ReadTrace(trace.trace);
  while (true) {
    Unwound result = ResolveFramePointers(trace.pc, chain, *code_, engine_.options().depth);
    if (!LearnAddress(result.unmapped_pc)) return std::move(result.stack);
  }
}

}  // namespace mlbpf
