#include "target/thread_list.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cinttypes>
#include <cstdio>

#include "absl/strings/numbers.h"

namespace mlbpf {
namespace {

// Words of the register set NT_PRSTATUS.
#if defined(__x86_64__)
constexpr size_t kStackPointerWord = 19;
constexpr size_t kSetWords = 27;
#elif defined(__aarch64__)
constexpr size_t kStackPointerWord = 31;
constexpr size_t kSetWords = 34;
#else
constexpr size_t kStackPointerWord = sizeof(long) == 4 ? 35 : 29;
constexpr size_t kSetWords = 45;
#endif

template <typename Word>
std::vector<Word> ReadRegisterSet(pid_t thread, int set) {
  std::vector<Word> words(1024 / sizeof(Word));
  iovec room = {words.data(), words.size() * sizeof(Word)};
  words.resize(ptrace(PTRACE_GETREGSET, thread, set, &room) == 0 ? room.iov_len / sizeof(Word) : 0);
  return words;
}

uint64_t TlsBaseOf([[maybe_unused]] pid_t thread,
                   [[maybe_unused]] const std::vector<unsigned long>& registers) {
#if defined(__x86_64__)
  return registers[21];
#elif defined(__aarch64__)
  const std::vector<uint64_t> words = ReadRegisterSet<uint64_t>(thread, NT_ARM_TLS);
  return words.empty() ? 0 : words[0];
#else
  // The thread pointer lies this far behind the header, which has two words.
  constexpr int kGetThreadArea = 25;
  constexpr unsigned long kBias = 0x7000 + 2 * sizeof(long);
  unsigned long pointer = 0;
  ptrace(static_cast<__ptrace_request>(kGetThreadArea), thread, 0, &pointer);
  return pointer < kBias ? 0 : pointer - kBias;
#endif
}

void AddRegisters(ThreadState& thread) {
  const auto registers = ReadRegisterSet<unsigned long>(thread.id, NT_PRSTATUS);
  if (registers.size() != kSetWords) return;
  thread.registers.assign(registers.begin(), registers.end());
  thread.vector_registers = ReadRegisterSet<uint8_t>(thread.id, NT_PRFPREG);
  thread.stack_pointer = registers[kStackPointerWord];
  thread.tls_base = TlsBaseOf(thread.id, registers);
  const int64_t call = SystemCallOf(thread.id);
  thread.in_system_call = call >= 0;
  thread.called_exit = call == SYS_exit || call == SYS_exit_group;
}

}  // namespace

int64_t SystemCallOf(pid_t thread) {
  int64_t number = -1;
  std::sscanf(ProcessDir(thread).Read("syscall").value_or("").c_str(), "%" SCNd64, &number);
  return number;
}

std::vector<ThreadState> ListThreads(pid_t pid, pid_t only_thread) {
  std::vector<ThreadState> threads;
  for (const pid_t id : ProcessDir(pid).List("task").value_or(std::vector<int>())) {
    if (only_thread != 0 && id != only_thread) continue;
    auto status = ProcessDir(id).Status();
    if (!status.ok() || !status->contains("VmSize")) continue;
    ThreadState& thread = threads.emplace_back(ThreadState{.id = id});
    thread.running = (*status)["State"].starts_with('R');
    for (const char* field : {"voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"}) {
      uint64_t switches = 0;
      thread.running |= !absl::SimpleAtoi((*status)[field], &switches);
      thread.context_switches += switches;
    }
    AddRegisters(thread);
  }
  return threads;
}

}  // namespace mlbpf
