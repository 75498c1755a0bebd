#include "collector/launcher.h"

#include <linux/audit.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "arch/processor.h"
#include "base/clock.h"
#include "collector/exec_calls.h"
#include "proc/stat_file.h"
#include "target/thread_list.h"

namespace mlbpf {
namespace {

// System calls stop under ptrace for this long after an exec and after each library that is mapped.
// That covers the loader's search and early dlopens, and then leaves the program at full speed.
constexpr int kCallsToWatch = 500;
constexpr int kStopsPerAdvance = 64;
// A parent tells of its child within microseconds of the child's start.
constexpr absl::Duration kParentTimeout = absl::Seconds(1);
// A killed thread stops or ends as soon as it gets a processor.
constexpr absl::Duration kKilledThreadTimeout = absl::Seconds(10);
constexpr int kSystemCallStop = SIGTRAP | 0x80;
// A signal for a whole process group reaches mlbpf and its command within this time.
constexpr absl::Duration kSameSignal = absl::Milliseconds(100);

// Their numbers in a 32-bit x86 process.
constexpr int64_t kExit32 = 1;
constexpr uint64_t kMmap32 = 192;
constexpr uint64_t kMremap32 = 163;
constexpr uint64_t kMprotect32 = 125;

// Ctrl-Z reaches both mlbpf and its command. The command's handler cannot run while mlbpf is
// stopped, so mlbpf stops only when the command has.
std::atomic<bool> asked_to_stop = false;

pid_t EventMessage(pid_t task) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, task, 0, &message);
  return static_cast<pid_t>(message);
}

// 0 if the task is gone.
pid_t StatusField(pid_t task, const std::string& field) {
  auto status = ProcessDir(task).Status();
  pid_t id = 0;
  return status.ok() && absl::SimpleAtoi((*status)[field], &id) ? id : 0;
}

// The thread has asked to end, as opposed to being ended with its whole process.
bool EndsAlone(pid_t task, int word_size) {
  return SystemCallOf(task) == (kOnX86 && word_size == 4 ? kExit32 : SYS_exit);
}

bool IsMmap(const __ptrace_syscall_info& call) {
#ifdef SYS_mmap2
  if (call.entry.nr == SYS_mmap2) return true;
#endif
  return call.entry.nr == (call.arch == AUDIT_ARCH_I386 ? kMmap32 : SYS_mmap);
}

// Whether the call may put a copy of code in the place of the original.
bool MayMoveCode(const __ptrace_syscall_info& call) {
  const bool is_32_bit = call.arch == AUDIT_ARCH_I386;
  if (call.entry.nr == (is_32_bit ? kMremap32 : SYS_mremap)) {
    return call.entry.args[3] & MREMAP_FIXED;
  }
  return (call.entry.args[2] & PROT_EXEC) &&
         (call.entry.nr == (is_32_bit ? kMprotect32 : SYS_mprotect) ||
          (IsMmap(call) && (call.entry.args[3] & MAP_FIXED)));
}

}  // namespace

Launcher::Launcher(LaunchListener& listener, LaunchOptions options)
    : listener_(listener),
      options_(std::move(options)),
      drops_privileges_(!listener.has_probes() && (geteuid() != 0 || options_.account)) {}

absl::StatusOr<std::unique_ptr<Launcher>> Launcher::Start(const OwnProcess& self,
                                                          LaunchListener& listener,
                                                          LaunchOptions options) {
  ASSIGN_OR_RETURN(CommandProcess child, ForkCommand(self, options));
  const pid_t pid = child.pid;
  std::unique_ptr<Launcher> launcher(new Launcher(listener, std::move(options)));
  launcher->start_errors_ = std::move(child.errors);
  if (ptrace(PTRACE_SEIZE, pid, 0,
             PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                 PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD) != 0) {
    const absl::Status error = ErrnoError("cannot follow the command with ptrace");
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
    return WithHint(error, "Start the command by itself, and use: mlbpf attach PID");
  }
  std::signal(SIGTSTP, [](int) { asked_to_stop = true; });
  launcher->command_ = pid;
  launcher->tasks_[pid] = {pid};
  launcher->processes_[pid] = {};
  // Its very first exec may be of a privileged program.
  if (launcher->drops_privileges_) {
    launcher->processes_[pid].calls_to_trace = kCallsToWatch;
    ptrace(PTRACE_INTERRUPT, pid, 0, 0);
  }
  return launcher;
}

std::optional<int> Launcher::command_status() const {
  if (!wait_status_) return std::nullopt;
  return fatal_signal() != 0 ? 128 + fatal_signal() : WEXITSTATUS(*wait_status_);
}

int Launcher::fatal_signal() const {
  return wait_status_ && WIFSIGNALED(*wait_status_) ? WTERMSIG(*wait_status_) : 0;
}

void Launcher::Forward(int signal) { own_signals_.try_emplace(signal, Uptime()); }

absl::Duration Launcher::PollTimeout() const {
  return own_signals_.empty() ? absl::InfiniteDuration() : kSameSignal;
}

void Launcher::ForwardSignals() {
  std::erase_if(own_signals_, [&](const auto& entry) {
    const auto& [signal, since] = entry;
    if (Uptime() - since < kSameSignal) return false;
    const auto own = command_signals_.find(signal);
    if (!wait_status_ && (own == command_signals_.end() || own->second < since - kSameSignal))
      kill(command_, signal);
    return true;
  });
}

bool Launcher::Advance() {
  ForwardSignals();
  // Root in a container lacks CAP_SYS_PTRACE, and reads another user's process only as that user.
  const bool reads_as_user = drops_privileges_ && options_.account;
  const gid_t group = reads_as_user ? setfsgid(options_.account->group) : 0;
  const uid_t user = reads_as_user ? setfsuid(options_.account->user) : 0;
  const absl::Cleanup restore = [&] {
    if (!reads_as_user) return;
    setfsuid(user);
    setfsgid(group);
  };
  for (int i = 0; i < kStopsPerAdvance; ++i) {
    if (!HandleOne()) return false;
  }
  return true;
}

bool Launcher::HandleOne() {
  // Collecting a signal's stop would lose the signal if mlbpf died before passing it on.
  siginfo_t info{};
  if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
    // A task that was adopted after its death gives no further wait status.
    for (const auto& [task, unused] : std::map(tasks_)) OnDeath(task, 0);
    orphans_.clear();
    return false;
  }
  const pid_t task = info.si_pid;
  if (task == 0) {
    AdoptOrphans();
    return false;
  }
  if (info.si_code == CLD_TRAPPED && info.si_status < NSIG) {
    if (tasks_.contains(task) && tasks_[task].process == command_)
      command_signals_[info.si_status] = Uptime();
    Resume(task, info.si_status == SIGTRAP && SkipsCopiedBreakpoint(task) ? 0 : info.si_status);
    return true;
  }
  int status = 0;
  if (waitpid(task, &status, WNOHANG | __WALL) != task) return true;
  if (WIFSTOPPED(status)) {
    OnStop(task, WSTOPSIG(status), status >> 16);
  } else {
    OnDeath(task, status);
  }
  return true;
}

// The kernel handles a probe's own breakpoint, and sends SIGTRAP for a copy of one.
bool Launcher::SkipsCopiedBreakpoint(pid_t task) {
  const auto known = tasks_.find(task);
  if (known == tasks_.end()) return false;
  const pid_t lender = processes_[known->second.process].lender;
  ProbedProcess* process = listener_.FindProbes(lender != 0 ? lender : known->second.process);
  siginfo_t signal{};
  __ptrace_syscall_info place{};
  if (process == nullptr || ptrace(PTRACE_GETSIGINFO, task, 0, &signal) != 0 ||
      (signal.si_code != SI_KERNEL && (kOnX86 || signal.si_code != TRAP_BRKPT)) ||
      ptrace(PTRACE_GET_SYSCALL_INFO, task, sizeof place, &place) <= 0) {
    return false;
  }
  // Only x86 has gone past the instruction.
  const uint64_t address = place.instruction_pointer - (kOnX86 ? 1 : 0);
  if (!process->RestoreCodeAt(task, address)) return false;
#ifdef ABI_X86
  ptrace(PTRACE_POKEUSER, task, offsetof(user_regs_struct, rip), address);
#endif
  return true;
}

// Once mlbpf has gone, nobody could repair a copy.
void Launcher::Stopping() {
  for (const auto& [pid, family] : processes_) {
    if (ProbedProcess* process = listener_.FindProbes(pid))
      process->RestoreMovedCode(OldestLiveThread(pid));
  }
  Advance();
}

// A plugin's probes must be off before the program can overwrite its file, or load it again.
bool Launcher::TracesCalls(pid_t pid) {
  const ProbedProcess* process = listener_.FindProbes(pid);
  return processes_[pid].calls_to_trace > 0 || (process != nullptr && process->HasPlugins());
}

void Launcher::Resume(pid_t task, int signal) {
  const auto known = tasks_.find(task);
  const bool traces_calls = known != tasks_.end() && TracesCalls(known->second.process);
  // MIPS saves all registers, which the scan at exit needs, only in a call that is being traced.
  ptrace(traces_calls || kOnMips ? PTRACE_SYSCALL : PTRACE_CONT, task, 0, signal);
}

void Launcher::OnStop(pid_t task, int signal, int event) {
  if (!tasks_.contains(task)) OnFirstStop(task);
  if (orphans_.contains(task) && event == PTRACE_EVENT_STOP) return;
  if (!tasks_.contains(task)) return Resume(task);
  switch (event) {
    case PTRACE_EVENT_STOP:
      // Job control has stopped it, and it must stay stopped until it is continued.
      if (signal == SIGTRAP || ptrace(PTRACE_LISTEN, task, 0, 0) != 0) break;
      if (tasks_[task].process == command_ && asked_to_stop.exchange(false)) raise(SIGSTOP);
      return;
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
      OnSpawn(tasks_[task].process, EventMessage(task), event == PTRACE_EVENT_VFORK);
      break;
    case PTRACE_EVENT_EXEC:
      OnExec(task, EventMessage(task));
      break;
    case PTRACE_EVENT_EXIT:
      OnExit(task);
      break;
    default:
      if (signal != kSystemCallStop) return Resume(task, signal);
      OnSystemCall(task);
  }
  if (!tasks_.contains(task) || (task == command_ && has_released_command_)) return;
  // If it has been killed meanwhile, it is now at its last stop, which must be seen first.
  siginfo_t info{};
  waitid(P_PID, task, &info, WEXITED | WNOHANG | WNOWAIT | __WALL);
  if (info.si_pid == 0) Resume(task);
}

// A thread needs nothing from its parent. A process waits to learn whether it has its own memory.
void Launcher::OnFirstStop(pid_t task) {
  if (const pid_t process = StatusField(task, "Tgid"); processes_.contains(process)) {
    tasks_[task] = {process};
  } else {
    orphans_.try_emplace(task, Uptime());
  }
}

// A thread that is killed during a fork never tells of its child. The child may still have a parent
// that is traced: one that has execed, or a subreaper.
void Launcher::AdoptOrphans() {
  for (const auto& [child, since] : std::map(orphans_)) {
    if (!processes_.contains(StatusField(child, "PPid")) || Uptime() - since > kParentTimeout) {
      OnSpawn(/*parent=*/0, child, /*shares_memory=*/false);
    }
  }
}

void Launcher::OnSpawn(pid_t parent, pid_t child, bool shares_memory) {
  if (tasks_.contains(child) || StatusField(child, "TracerPid") == 0) return;
  if (StatusField(child, "Tgid") != child) {
    tasks_[child] = {parent};
    return;
  }
  tasks_[child] = {child};
  // A child whose parent is not known is not left out.
  const bool is_judged = !shares_memory && (parent == 0 || processes_[parent].is_judged);
  processes_[child] = {.calls_to_trace = drops_privileges_ ? kCallsToWatch : 0,
                       .is_judged = is_judged};
  if (!shares_memory) {
    if (is_judged) listener_.OnFork(child, parent);
  } else if (ProbedProcess* lender = listener_.FindProbes(parent)) {
    lender->LendTo(child);
    processes_[child].lender = parent;
  }
  if (orphans_.erase(child) != 0) Resume(child);
}

// The command stays in the tables, since mlbpf is its parent and learns of its end.
void Launcher::Release(pid_t pid) {
  ptrace(PTRACE_DETACH, pid, 0, 0);
  if (pid == command_ && !wait_status_) {
    has_released_command_ = true;
    processes_[pid] = {};
    std::signal(SIGTSTP, SIG_DFL);
  } else {
    tasks_.erase(pid);
    processes_.erase(pid);
  }
}

bool Launcher::ReleasesPrivileged(pid_t task, uint64_t path_address) {
  const std::string program = PrivilegedProgramAt(task, path_address);
  if (program.empty() || StatusField(task, "Threads") != 1) return false;
  listener_.OnPrivilegedExec(task, program, task == command_ && !wait_status_);
  Release(task);
  return true;
}

void Launcher::ReturnMemory(pid_t pid) {
  if (ProbedProcess* lender = listener_.FindProbes(processes_[pid].lender))
    lender->TakeBackFrom(pid);
  processes_[pid].lender = 0;
}

void Launcher::OnSystemCall(pid_t task) {
  __ptrace_syscall_info call{};
  ptrace(PTRACE_GET_SYSCALL_INFO, task, sizeof call, &call);
  Task& state = tasks_[task];
  int& calls_to_trace = processes_[state.process].calls_to_trace;
  ProbedProcess* process = listener_.FindProbes(state.process);
  if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
    if (drops_privileges_ && call.arch != AUDIT_ARCH_I386 && call.entry.nr == SYS_execve &&
        ReleasesPrivileged(task, call.entry.args[0])) {
      return;
    }
    state.mapping_code =
        IsMmap(call) && (call.entry.args[2] & PROT_EXEC) && !(call.entry.args[3] & MAP_ANONYMOUS);
    state.moving_code = MayMoveCode(call);
    if (state.mapping_code) calls_to_trace = kCallsToWatch;
    if (process == nullptr) return;
    if (process->HasUnloadedSince()) listener_.DispatchProbeEvents();
    return process->AwaitRemovedProbes();
  }
  calls_to_trace = std::max(calls_to_trace - 1, 0);
  if (process == nullptr) return;
  if (std::exchange(state.moving_code, false)) process->RestoreMovedCode(task);
  if (std::exchange(state.mapping_code, false)) {
    listener_.DispatchProbeEvents();
    process->Discover(/*held=*/true);
  }
}

void Launcher::OnExec(pid_t pid, pid_t former_id) {
  ReturnMemory(pid);
  if (processes_[pid].is_judged) listener_.OnProgramEnd(pid, {ProcessState::Kind::kReplaced});
  tasks_[pid] = {pid};
  if (former_id != pid) {
    if (ProbedProcess* process = listener_.FindProbes(pid)) process->ResetAnchor();
    tasks_.erase(former_id);
  }
  const ExecPolicy policy = options_.choose(pid);
  const bool is_judged = policy <= ExecPolicy::kDemand;
  const bool watches_calls = drops_privileges_ || (is_judged && listener_.has_probes());
  processes_[pid] = {.calls_to_trace = watches_calls ? kCallsToWatch : 0, .is_judged = is_judged};
  if (is_judged)
    return listener_.OnExec(pid,
                            policy == ExecPolicy::kDemand || (pid == command_ && !wait_status_));
  listener_.OnGone(pid);
  if (policy == ExecPolicy::kRelease) Release(pid);
}

// A thread that is killed while it ends by itself skips its exit stop. So one that has been killed
// counts only once it has come to rest.
pid_t Launcher::FindSurvivor(pid_t pid) const {
  for (const absl::Duration start = Uptime();; absl::SleepFor(absl::Microseconds(100))) {
    pid_t undecided = 0;
    for (const pid_t thread : ProcessDir(pid).List("task").value_or(std::vector<int>())) {
      const auto known = tasks_.find(thread);
      if (known != tasks_.end() && known->second.exiting) continue;
      const absl::StatusOr<StatFile> stat = ReadStatFile(ProcessDir(thread));
      if (!stat.ok() || stat->is_exiting) continue;
      if (!stat->is_killed || !stat->is_running) return thread;
      undecided = thread;
    }
    if (undecided == 0 || Uptime() - start > kKilledThreadTimeout) return undecided;
  }
}

void Launcher::OnExit(pid_t task) {
  tasks_[task].exiting = true;
  const pid_t pid = tasks_[task].process;
  if (!processes_[pid].is_judged) return;
  ProbedProcess* process = listener_.FindProbes(pid);
  const pid_t survivor = FindSurvivor(pid);
  std::vector<ThreadState>& killed = processes_[pid].killed_threads;
  if (survivor == 0) {
    options_.on_exit(pid, task, EventMessage(task));
    // The kernel takes the pages of such a process away without waiting for it.
    listener_.OnProgramEnd(
        pid, RanOutOfMemory(pid, task)
                 ? ProcessState{.kind = ProcessState::Kind::kGone, .out_of_memory = true}
                 : ProcessState{ProcessState::Kind::kExiting, task, std::move(killed)});
  } else if (EndsAlone(task, process != nullptr ? process->word_size() : sizeof(long))) {
    if (process != nullptr && task == process->anchor()) process->MoveAnchor(survivor);
  } else {
    std::ranges::move(listener_.ReadThread(pid, task), std::back_inserter(killed));
  }
}

bool Launcher::RanOutOfMemory(pid_t pid, pid_t task) {
  const int status = EventMessage(task);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL &&
         std::ranges::any_of(listener_.ReadThread(pid, task), &ThreadState::out_of_memory);
}

void Launcher::OnDeath(pid_t task, int status) {
  orphans_.erase(task);
  if (tasks_.erase(task) == 0 || !processes_.contains(task)) return;
  if (task == command_ && !wait_status_) {
    wait_status_ = status;
    has_released_command_ = false;
  }
  ReturnMemory(task);
  processes_.erase(task);
  std::erase_if(tasks_, [&](const auto& other) { return other.second.process == task; });
  listener_.OnGone(task);
}

}  // namespace mlbpf
