#include "collector/exit_walks.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "analysis/inventories.h"
#include "base/random_id.h"
#include "model/enum_names.h"
#include "proc/identity.h"
#include "proc/maps.h"
#include "proc/process_dir.h"
#include "target/proc_register_reader.h"
#include "target/thread_list.h"

namespace mlbpf {
namespace {

// PTRACE_GETREGS gives the registers of a 32-bit thread in the same places as those of any other.
void AddX86Registers([[maybe_unused]] ThreadState& thread) {
#ifdef __x86_64__
  constexpr uint64_t kCodeSegment32 = 0x23;
  constexpr int64_t kExitGroup32 = 252;
  user_regs_struct all{};
  if (ptrace(PTRACE_GETREGS, thread.id, 0, &all) != 0) return;
  thread.pc = all.rip;
  if (all.cs != kCodeSegment32) return;
  thread.registers.resize(sizeof all / sizeof(uint64_t));
  std::memcpy(thread.registers.data(), &all, sizeof all);
  thread.stack_pointer = all.rsp;
  thread.in_system_call = static_cast<int64_t>(all.orig_rax) >= 0;
  thread.called_exit = all.orig_rax == kExitGroup32;
  uint32_t descriptor[4] = {};  // Its number, base, limit and flags.
  ptrace(PTRACE_GET_THREAD_AREA, thread.id, all.gs >> 3, descriptor);
  thread.tls_base = descriptor[1];
#endif
}

// No walker finds a heap in such a process. An allocator would have moved the program break, or
// have mapped at least this much.
bool HasNeverAllocated(const ProcessDir& thread) {
  constexpr uint64_t kSmallestHeapMapping = 128 << 10;
  const std::vector<Mapping> mappings = ReadMaps(thread).value_or(std::vector<Mapping>());
  const auto may_be_heap = [&](const Mapping& mapping) {
    if (!mapping.path.empty() || !mapping.writable) return mapping.path == "[heap]";
    const bool is_bss = &mapping != mappings.data() && (&mapping)[-1].inode != 0 &&
                        (&mapping)[-1].writable && (&mapping)[-1].range.end == mapping.range.start;
    return !is_bss && mapping.range.size() >= kSmallestHeapMapping;
  };
  return !mappings.empty() && std::ranges::none_of(mappings, may_be_heap);
}

// A fork has only the thread that made it, and a walk cannot tell its own blocks from older ones.
void DoubtLossesOfFork(Inventory& inventory) {
  inventory.unread_registers.reset();
  for (BlockGroup& group : inventory.groups) {
    const Amount possible = group.verdicts.value_or(Verdicts())[Verdict::kPossiblyLost];
    if (LostIn(group).blocks + possible.blocks == 0) continue;
    group.uncertain = true;
    inventory.note = "its parent's other threads may have held what looks lost in this fork";
  }
}

// A rule might match the stack of any loss that is left.
bool DoubtLossesThatNeedStacks(const Suppressions& rules, Process& process) {
  bool has_doubts = false;
  for (BlockGroup& group : process.inventory->groups) {
    if (!group.verdicts || !group.suppressed_by.empty()) continue;
    const auto is_open = [&](Verdict verdict) {
      return (*group.verdicts)[verdict].blocks > 0 && rules.NeedsStack(verdict);
    };
    if (!is_open(Verdict::kDefinitelyLost)) continue;
    group.uncertain = has_doubts = true;
    for (const OwnedGroup& owned : group.owned)
      process.inventory->groups[owned.group].uncertain = true;
  }
  return has_doubts;
}

}  // namespace

absl::StatusOr<std::vector<ThreadState>> HeldRegisterReader::Read(pid_t pid, pid_t only_thread,
                                                                  RegisterRefresh refresh) {
  ASSIGN_OR_RETURN(std::vector<ThreadState> threads,
                   ProcRegisterReader().Read(pid, only_thread, refresh));
  for (ThreadState& thread : threads) {
    if (thread.unread_registers == 0) AddX86Registers(thread);
  }
  return threads;
}

ExitWalks::ExitWalks(const CollectorOptions& options, ElfReader& reader, Symbolizer& symbolizer)
    : suppressions_(options.suppressions),
      inspector_(reader, symbolizer,
                 {.read_swap = options.read_swap,
                  .progress = options.on_scan_progress,
                  .registers = &registers_,
                  .inspects_exits = true}),
      trace_id_(NewRandomId()) {}

void ExitWalks::OnExec(pid_t pid, bool is_asked) {
  forks_of_threads_.erase(pid);
  Process& process = processes_[running_[pid] = programs_begun_++];
  process = {.key = keys_.Next(pid),
             .coverage = Coverage::kCounters,
             .chosen_by = is_asked ? ChosenBy::kUser : ChosenBy::kParent};
  ReadIdentity(ProcessDir(pid), process);
}

void ExitWalks::OnFork(pid_t pid, pid_t parent) {
  OnExec(pid, /*is_asked=*/false);
  const bool has_threads = ProcessDir(parent).List("task").value_or(std::vector<int>()).size() != 1;
  if (has_threads || forks_of_threads_.contains(parent)) forks_of_threads_.insert(pid);
}

Process ExitWalks::NotWalked(Process known, const std::string& why) {
  known.coverage_reason = why;
  known.trace_failed = true;
  return known;
}

Process ExitWalks::Walked(const Process& known, Process walked) const {
  // As under probes, only a process that the user named fails the check by being unreadable.
  if (!walked.inventory->scanned) return NotWalked(known, walked.inventory->note);
  walked.key = known.key;
  walked.chosen_by = known.chosen_by;
  walked.coverage_reason = kWalkedWithoutBpf;
  walked.inventory->holders.clear();
  suppressions_.Apply(walked);
  if (forks_of_threads_.contains(known.key.pid)) {
    DoubtLossesOfFork(*walked.inventory);
  } else if (DoubtLossesThatNeedStacks(suppressions_, walked)) {
    walked.scan_failed = true;
    walked.scan_note = walked.inventory->note = kLossesNeedStacks;
    walked.inventory->unread_registers.reset();
  }
  return walked;
}

void ExitWalks::End(pid_t pid, Process process) {
  process.ended = true;
  processes_[running_.extract(pid).mapped()] = std::move(process);
}

void ExitWalks::OnProgramEnd(pid_t pid, const ProcessState& state) {
  if (!running_.contains(pid)) return;
  if (state.kind == ProcessState::Kind::kExiting) {
    Process walked = inspector_.InspectExiting(pid, state).process;
    Inventory& inventory = *walked.inventory;
    if (!inventory.scanned && inventory.unwalked.empty() &&
        HasNeverAllocated(ProcessDir(state.last_thread))) {
      inventory.scanned = true;
      inventory.note.clear();
    }
    End(pid, Walked(processes_[running_[pid]], std::move(walked)));
  } else {
    // An exec has released its heap, and nothing else is known of it.
    processes_.erase(running_.extract(pid).mapped());
  }
}

void ExitWalks::OnGone(pid_t pid) {
  if (running_.contains(pid))
    End(pid, NotWalked(processes_[running_[pid]], "it ended before its heap could be walked"));
}

void ExitWalks::OnPrivilegedExec(pid_t pid, const std::string& program, bool is_asked) {
  if (!running_.contains(pid)) OnExec(pid, is_asked);
  Process process =
      NotWalked(processes_[running_[pid]], "it would lose its privileges under ptrace");
  process.exe = program;
  process.command = std::filesystem::path(program).filename();
  End(pid, std::move(process));
}

std::vector<ThreadState> ExitWalks::ReadThread(pid_t pid, pid_t thread) {
  return registers_.Read(pid, thread, RegisterRefresh::kNothing)
      .value_or(std::vector<ThreadState>());
}

Snapshot ExitWalks::TakeSnapshot(bool /*with_blocks*/, absl::Duration /*interval*/) {
  std::vector<Process> list;
  for (const auto& [order, process] : processes_) {
    list.push_back(process.ended ? process
                                 : Walked(process, inspector_.Inspect(process.key.pid).process));
  }
  Snapshot snapshot = SnapshotOfInspected(std::move(list), /*is_live=*/true);
  snapshot.number = ++snapshots_;
  snapshot.trace_id = trace_id_;
  return snapshot;
}

Snapshot ExitWalks::Finish() {
  return TakeSnapshot(/*with_blocks=*/false, absl::InfiniteDuration());
}

}  // namespace mlbpf
