// The part of ProbedProcess that decides which of its files carry probes.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "arch/processor.h"
#include "base/clock.h"
#include "probes/probed_process.h"
#include "runtimes/runtimes.h"
#include "runtimes/translators.h"

namespace mlbpf {
namespace {

// The loader never unloads these.
bool IsPermanentRuntime(const ObjectFile& file) {
  return file.IsCalled("pthread") || file.IsCalled("stdc++") || file.IsCalled("c++") ||
         file.IsCalled("c++abi");
}

}  // namespace

double ProbedProcess::SecondsUntilOwnCode() const {
  return program_start_ + engine_.executables().delay_seconds() - MonotonicSeconds();
}

bool ProbedProcess::IsProbed(const ObjectFile& file) const {
  return std::ranges::any_of(probed_, [&](const auto& entry) {
    return entry.second == &file && !entry.first->probes.empty();
  });
}

bool ProbedProcess::ProbeNewFiles(bool held) {
  if (!wants_probes_ || !coverage_.refusal.ok()) return false;
  coverage_.waiting.clear();
  for (const std::string& path : code_->refused()) {
    MissCalls();
    AddLimit(path + " cannot be read, so an allocator in it would go unseen");
  }
  if (const std::string translator = FindTranslator(code_->code()); !translator.empty()) {
    Refuse(WithHint(absl::FailedPreconditionError(
                        translator + " translates the code that it runs, so a probe would kill it"),
                    "Trace the program by itself, without " + translator));
    if (held) engine_.closer().Wait();
    return false;
  }
  // The file that is missing may be the allocator, or a translator.
  if (!code_->unread().ok()) {
    engine_.shortages().Note(code_->unread());
    Wait(std::string(code_->unread().message()));
    return false;
  }
  FilePlans plans = NewPlans();
  GuardExecutable(held, plans);
  bool found_loader = false;
  for (const auto& [loaded, plan] : plans) {
    Probe(*loaded, *plan, held);
    found_loader |= plan->is_loader && probed_.contains(plan);
  }
  // Had the process gone, its pid might have been another's by the time of the links.
  if (!plans.empty() && !HasExited()) probes_->Arm();
  Shared(shared_.judge_pairing) = knows_pairings_ && coverage_.waiting.empty();
  return found_loader;
}

ProbedProcess::FilePlans ProbedProcess::NewPlans() const {
  ProbePlanner& planner = engine_.planner();
  FilePlans plans;
  std::set<const ProbePlan*> seen;
  std::vector<std::string> imports;
  const auto add = [&](const LoadedCode& loaded, const ProbePlan& plan) {
    if (!seen.insert(&plan).second || kept_off_.contains(loaded.file->id())) return;
    if (!probed_.contains(&plan)) plans.emplace_back(&loaded, &plan);
    for (const std::string& function : plan.tail_imports) {
      if (std::ranges::count(imports, function) == 0) imports.push_back(function);
    }
  };
  for (const LoadedCode& loaded : code_->code()) {
    if (loaded.file) add(loaded, planner.Plan(*loaded.file));
  }
  // A function that a traced one jumps to may itself jump on, into any file.
  for (size_t next = 0; next < imports.size();) {
    const std::string function = imports[next++];
    for (const LoadedCode& loaded : code_->code()) {
      if (loaded.file) add(loaded, planner.PlanReturns(*loaded.file, function));
    }
  }
  return plans;
}

// Takes out of `plans` those that must not go on now.
void ProbedProcess::GuardExecutable(bool held, FilePlans& plans) {
  const std::vector<LoadedCode>& code = code_->code();
  const LoadedCode* loaded = code_->FindProgram();
  if (loaded == nullptr) return;
  ObjectFile& file = *loaded->file;
  const auto is_own = [&](const auto& entry) { return entry.first->file == &file; };
  const bool wants_probes = std::ranges::any_of(
      plans, [&](const auto& entry) { return is_own(entry) && !entry.second->probes.empty(); });
  if (!wants_probes && !IsProbed(file)) return;

  ExecutableGuard& guard = engine_.executables();
  const bool has_moved = std::ranges::any_of(code, &LoadedCode::moved);
  // Where a process is held, a copy of a breakpoint can be repaired.
  const bool is_guarded = !held && !engine_.options().holds_execs;
  const bool is_young = is_guarded && wants_probes && SecondsUntilOwnCode() > 0;
  if (has_moved) guard.NoteMoved(file);
  if (is_guarded && wants_probes && !is_young) guard.LookForMoves(file);
  if (has_moved || (is_guarded && guard.HasMoved(file))) {
    KeepOff(file, has_moved ? "it has moved its code" : "another process of it has moved its code");
  } else if (is_guarded && wants_probes && guard.HasTrapped(file)) {
    KeepOff(file, "another process of it has died of SIGTRAP, perhaps in a copy of its code");
  } else if (is_young) {
    Wait(absl::StrCat("the code of ", file.path(), " is left alone for its first ",
                      guard.delay_seconds(), " s, in which some programs move it"));
  } else {
    return;
  }
  // The C library's allocator would see none of the program's calls, and find nothing wrong.
  const bool has_allocator = !engine_.planner().Plan(file).allocators.empty();
  std::erase_if(plans, [&](const auto& entry) { return has_allocator || is_own(entry); });
}

void ProbedProcess::Probe(const LoadedCode& loaded, const ProbePlan& plan, bool held) {
  ObjectFile& file = *loaded.file;
  const bool may_be_replaced =
      !loaded.permanent && !plan.probes.empty() && !IsPermanentRuntime(file);
  // Probes take seconds to come off on some kernels, and a plugin can be overwritten and loaded
  // again in that time. A C++ runtime of its own is not worth that risk: its calls reach malloc.
  // Where the start was seen, the libraries that came with it are known not to be plugins.
  const bool may_be_plugin = may_be_replaced && (!held || has_started_up_);
  if (may_be_plugin && plan.heaps == 0 && !plan.new_wrappers.empty()) {
    AddLimit("mismatched releases are not checked, because " + file.path() +
             " has a C++ runtime of its own");
    Shared(shared_.judge_pairing) = knows_pairings_ = false;
    kept_off_.insert(file.id());
    return;
  }
  // The kernel would take the old version's instruction for that of a new probe at its place.
  if (!plan.probes.empty() && engine_.files().HasStaleLinks(file)) {
    if (held) engine_.closer().Wait();
    if (engine_.files().HasStaleLinks(file)) {
      return Wait("an earlier version of " + file.path() + " still carries probes");
    }
  }
  probed_[&plan] = &file;
  has_plugins_ |= may_be_plugin;
  if (file.summary().written_in_go) {
    AddLimit(file.path() + " is written in Go, whose heap is not traced");
  }
  if (const std::string variable = LeakSanitizerVariable(file);
      !variable.empty() && engine_.options().holds_execs) {
    AddLimit("it is built with a sanitizer, whose own leak check cannot work under ptrace (" +
             variable + "=detect_leaks=0 turns that off)");
  }
  if (plan.may_miss_blocks) {
    AddLimit(file.path() +
             " may have its allocator inlined, so stale pointers in free memory count");
  }
  if (plan.new_may_be_inlined) {
    AddLimit(file.path() +
             " may have its own operator delete inlined, so losses from new are uncertain");
  }
  if (plan.replaces_new) Shared(shared_.judge_pairing) = knows_pairings_ = false;
  if (shared_probes_ != nullptr && !plan.probes.empty()) {
    held = shared_probes_->Require(file, plan).value_or(UINT64_MAX) < started_ns_;
  }
  if (!held && plan.heaps != 0 && from_first_instruction_) {
    Shared(shared_.complete_heaps) &= ~plan.heaps;
    coverage_.every_block &= plan.allocators.empty();
    AddLimit(file.path() + " was loaded late, so its first calls went unseen");
  }
  // It may have released blocks that were recorded before it was unloaded, and made others.
  const bool has_gap = !held && plan.heaps != 0 && unloaded_heaps_.contains(file.path());
  if (has_gap) ++Shared(shared_.dropped);

  absl::Status status = plan.status;
  if (status.ok() && !plan.probes.empty()) status = Attach(file, plan);
  if (!status.ok()) {
    MissCalls();
    coverage_.lacked_resources |= engine_.shortages().Note(status);
    if (OldestLiveThread(pid_) != 0 || coverage_.lacked_resources) {
      coverage_.failures.push_back(
          absl::StrCat("cannot probe ", file.path(), ": ", status.message()));
    }
    return;
  }
  if (has_gap) coverage_.gap_ended_ns = MonotonicNanos();
  for (const Allocator* allocator : plan.allocators) {
    const std::string& name = allocator->name;
    if (std::ranges::count(coverage_.allocators, name) == 0) coverage_.allocators.push_back(name);
    coverage_.armed_ns = MonotonicNanos();
  }
}

absl::Status ProbedProcess::Attach(ObjectFile& file, const ProbePlan& plan) {
  if (shared_probes_ != nullptr) return shared_probes_->Require(file, plan).status();
  std::set<uint64_t> biases;
  for (const LoadedCode& loaded : code_->code()) {
    if (loaded.file == &file) biases.insert(loaded.bias);
  }
  MipsProbeSlot mips_slot = {&plan};
  if (kOnMips) {
    if (biases.size() != 1) return absl::FailedPreconditionError("it is loaded more than once");
    ASSIGN_OR_RETURN(mips_slot, engine_.mips_slots().Take(file, *biases.begin()));
  }
  for (const uint64_t bias : biases) {
    if (engine_.options().holds_execs) copies_.Add(file, *mips_slot.plan, bias);
  }
  return probes_->Add(file, mips_slot, epoch_);
}

// Probes bind to an inode, and Linux 6.1 puts them back when that is overwritten and mapped again.
void ProbedProcess::RemoveUnmappedFiles() {
  std::set<ObjectFile*> unmapped;
  for (const auto& [plan, file] : probed_) unmapped.insert(file);
  for (const LoadedCode& loaded : code_->code()) unmapped.erase(loaded.file);
  for (ObjectFile* file : unmapped) {
    if (RemoveProbes(file) && engine_.planner().Plan(*file).heaps != 0) {
      unloaded_heaps_.insert(file->path());
    }
  }
}

// With null, those of all files. True if any were on.
bool ProbedProcess::RemoveProbes(const ObjectFile* file) {
  std::erase_if(probed_, [&](const auto& entry) { return !file || entry.second == file; });
  for (const auto& [child, lent] : lent_) lent->Remove(file);
  const bool removed = probes_->Remove(file);
  has_removed_probes_ |= removed;
  return removed;
}

void ProbedProcess::AwaitRemovedProbes() {
  if (std::exchange(has_removed_probes_, false)) engine_.closer().Wait();
}

void ProbedProcess::KeepOff(ObjectFile& file, const std::string& why) {
  if (!kept_off_.insert(file.id()).second) return;
  const ProbePlan& plan = engine_.planner().Plan(file);
  if (!plan.allocators.empty()) {
    return Refuse(WithHint(
        absl::FailedPreconditionError(
            absl::StrCat("the allocator in ", file.path(), " cannot be traced, because ", why)),
        "Turn off its use of huge pages for code, or give it its allocator as a shared library"));
  }
  // The releases of handles that are recorded may go unseen from here on.
  if (RemoveProbes(&file) && plan.heaps != 0) ++Shared(shared_.dropped);
  Shared(shared_.complete_heaps) &= ~plan.heaps;
  Shared(shared_.judge_pairing) = knows_pairings_ = false;
  AddLimit(absl::StrCat("the functions in ", file.path(), " are not traced, because ", why));
}

void ProbedProcess::Refuse(absl::Status why) {
  RemoveProbes(nullptr);
  MissCalls();
  coverage_ = {.refusal = std::move(why)};
}

void ProbedProcess::Wait(std::string why) {
  MissCalls();
  Shared(shared_.judge_pairing) = false;
  coverage_.waiting = std::move(why);
}

void ProbedProcess::AddLimit(const std::string& limit) {
  if (std::ranges::count(coverage_.limits, limit) == 0) coverage_.limits.push_back(limit);
}

// From here on, an address that is not recorded may still be a block's.
void ProbedProcess::MissCalls() {
  Shared(shared_.complete_heaps) = 0;
  coverage_.every_block = false;
}

void ProbedProcess::RestoreMovedCode(pid_t thread) {
  for (ObjectFile* file : copies_.RestoreMovedCode(ProcessDir(thread))) {
    KeepOff(*file, "it has moved its code");
  }
}

bool ProbedProcess::RestoreCodeAt(pid_t thread, uint64_t address) {
  RestoreMovedCode(thread);
  if (ObjectFile* file = copies_.RestoreAt(ProcessDir(thread), address)) {
    KeepOff(*file, "it runs a copy of its code");
  }
  return copies_.WasRestored(ProcessDir(thread), address);
}

const ObjectFile* ProbedProcess::NoteFatalTrap() {
  const LoadedCode* loaded = code_ ? code_->FindProgram() : nullptr;
  if (loaded == nullptr || !IsProbed(*loaded->file)) return nullptr;
  engine_.executables().NoteFatalTrap(*loaded->file);
  return loaded->file;
}

}  // namespace mlbpf
