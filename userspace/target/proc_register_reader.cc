#include "target/proc_register_reader.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "absl/strings/str_split.h"
#include "arch/processor.h"
#include "proc/process_dir.h"
#include "target/thread_list.h"

namespace mlbpf {
namespace {

// The C library's calls keep nothing in vector registers, apart from the eight that arm64
// preserves.
constexpr int kWordsOfSleepingThread = kOnX86 ? 16 : 40;

// "NUMBER ARGUMENT... SP PC", or "-1 SP PC" outside a call, or "running".
void AddSystemCall(ThreadState& thread) {
  constexpr size_t kFieldsInCall = 9;
  const std::string line = ProcessDir(thread.id).Read("syscall").value_or("");
  const std::vector<std::string> fields = absl::StrSplit(line, ' ');
  thread.registers = {0};
  for (size_t i = 1; i < fields.size(); ++i) {
    thread.registers.push_back(std::strtoull(fields[i].c_str(), nullptr, 16));
  }
  if (fields.size() >= 3) thread.stack_pointer = thread.registers.end()[-2];
  thread.in_system_call = fields.size() == kFieldsInCall;
  thread.unread_registers = thread.in_system_call ? kWordsOfSleepingThread : RegisterCapacity();
}

// glibc gives the kernel this address for every thread, and it lies in the thread's descriptor.
uint64_t RobustListOf(pid_t thread) {
  uintptr_t head = 0;
  size_t size = 0;
  return syscall(SYS_get_robust_list, thread, &head, &size) == 0 ? head : 0;
}

}  // namespace

int RegisterCapacity() {
#if defined(__x86_64__)
  return 16 + (__builtin_cpu_supports("avx512f") ? 32 * 8 : 16 * 4);
#else
  return 32 + 32 * 2;
#endif
}

absl::StatusOr<std::vector<ThreadState>> ProcRegisterReader::Read(pid_t pid, pid_t only_thread,
                                                                  RegisterRefresh refresh) {
  std::vector<ThreadState> threads = ListThreads(pid, only_thread);
  if (refresh == RegisterRefresh::kNothing) return threads;
  for (ThreadState& thread : threads) {
    AddSystemCall(thread);
    thread.tls_base = RobustListOf(thread.id);
  }
  return threads;
}

}  // namespace mlbpf
