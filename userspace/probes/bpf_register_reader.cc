#include "probes/bpf_register_reader.h"

#include <sched.h>
#include <sys/syscall.h>

#include <set>

#include "base/fd.h"
#include "bpf/abi.h"
#include "probes/bpf_support.h"
#include "skeletons/threads.skel.h"
#include "target/thread_list.h"

namespace mlbpf {
namespace {

using Records = std::vector<abi::ThreadRecord>;

absl::StatusOr<Records> Iterate(const bpf_program* program, pid_t pid, pid_t only_thread) {
  // With no id, the kernel would walk every task on the machine.
  if (pid < 1 || only_thread < 0) return absl::InvalidArgumentError("no process has a pid below 1");
  bpf_iter_link_info which = {};
  if (only_thread != 0) {
    which.task.tid = only_thread;
  } else {
    which.task.pid = pid;
  }
  auto options = OptionsOf<bpf_link_create_opts>();
  options.iter_info = &which;
  options.iter_info_len = sizeof which;
  const Fd link(bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options));
  if (!link.valid()) return KernelError("cannot read the threads' registers", errno);
  const Fd output(bpf_iter_create(link.get()));
  if (!output.valid()) return KernelError("cannot read the threads' registers", errno);
  ASSIGN_OR_RETURN(const std::string bytes, ReadAll(output.get()));
  Records records(bytes.size() / sizeof(abi::ThreadRecord));
  bytes.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(abi::ThreadRecord));
  // Before Linux 6.12 and 6.1.115, only a main thread is found by its id.
  if (only_thread != 0 && records.empty()) {
    ASSIGN_OR_RETURN(records, Iterate(program, pid, 0));
    std::erase_if(records,
                  [&](const auto& each) { return static_cast<pid_t>(each.id) != only_thread; });
  }
  return records;
}

// Runs on each CPU for a moment, as any other program might. A CPU that is out of bounds is
// skipped.
void Visit(const std::set<uint32_t>& cpus) {
  cpu_set_t allowed;
  if (cpus.empty() || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  const auto go_to = [](int cpu) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
  };
  const int home = sched_getcpu();
  for (uint32_t cpu : cpus) {
    if (CPU_ISSET(cpu, &allowed)) go_to(cpu);
  }
  go_to(home);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

ThreadState ToState(const abi::ThreadRecord& record) {
  constexpr uint64_t kCodeSegment32 = 0x23;
  constexpr int kExit32 = 1;
  constexpr int kExitGroup32 = 252;
  const bool is_32_bit = record.code_segment == kCodeSegment32;
  const int64_t call = record.system_call;
  const uint64_t descriptor = record.gs_descriptor;
  ThreadState state = {
      .id = static_cast<pid_t>(record.id),
      .stack_pointer = record.stack_pointer,
      .tls_base =
          is_32_bit ? (descriptor >> 16 & 0xffffff) | (descriptor >> 56 << 24) : record.tls_base,
      .signal_stack = {record.signal_stack, record.signal_stack + record.signal_stack_size},
      .registers = {std::begin(record.registers), std::end(record.registers)},
      .vector_registers = {record.vectors, record.vectors + record.vector_bytes},
      .in_system_call = call >= 0,
      .called_exit = is_32_bit ? call == kExit32 || call == kExitGroup32
                               : call == SYS_exit || call == SYS_exit_group,
      .pc = record.pc,
      .out_of_memory = record.out_of_memory != 0,
      .running = record.runnable || record.on_cpu,
      .context_switches = record.context_switches};
  state.registers.push_back(record.gs_base);
  return state;
}

}  // namespace

BpfRegisterReader::BpfRegisterReader() : skeleton_(nullptr, threads_bpf__destroy) {}

BpfRegisterReader::~BpfRegisterReader() = default;

absl::StatusOr<std::unique_ptr<BpfRegisterReader>> BpfRegisterReader::Create() {
  QuietLibbpf();
  std::unique_ptr<BpfRegisterReader> reader(new BpfRegisterReader);
  if (!HasKernelTypes()) return reader;
  reader->skeleton_.reset(threads_bpf__open());
  threads_bpf* skeleton = reader->skeleton_.get();
  if (skeleton == nullptr) return KernelError("cannot open the thread reader", errno);
  ASSIGN_OR_RETURN(const PidNamespace pid_namespace, OwnPidNamespace());
  skeleton->rodata->pid_namespace_inode = pid_namespace.inode;
  if (const int error = threads_bpf__load(skeleton)) {
    return KernelError("cannot load the thread reader", -error);
  }
  return reader;
}

absl::StatusOr<std::vector<ThreadState>> BpfRegisterReader::Read(pid_t pid, pid_t only_thread,
                                                                 RegisterRefresh refresh) {
  if (!skeleton_) return ListThreads(pid, only_thread);
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(Records records, Iterate(skeleton_->progs.read_thread, pid, only_thread));
  std::set<uint32_t> busy;
  std::set<uint32_t> to_visit;
  for (const abi::ThreadRecord& record : records) {
    if (!record.on_cpu || refresh == RegisterRefresh::kNothing) continue;
    busy.insert(record.cpu);
    // A real-time thread might never let us on.
    if (refresh == RegisterRefresh::kAllRegisters && record.policy != SCHED_FIFO &&
        record.policy != SCHED_RR) {
      to_visit.insert(record.cpu);
    }
  }
  Visit(to_visit);
  for (uint32_t cpu : busy) {
    auto options = OptionsOf<bpf_test_run_opts>();
    options.flags = BPF_F_TEST_RUN_ON_CPU;
    options.cpu = cpu;
    const int error = bpf_prog_test_run_opts(bpf_program__fd(skeleton_->progs.interrupt), &options);
    // A CPU that has gone offline has given up its thread.
    if (error != 0 && error != -ENXIO) return KernelError("cannot reach a running thread", -error);
  }
  if (!busy.empty()) {
    ASSIGN_OR_RETURN(records, Iterate(skeleton_->progs.read_thread, pid, only_thread));
  }
  std::vector<ThreadState> states;
  for (const abi::ThreadRecord& record : records) states.push_back(ToState(record));
  return states;
}

}  // namespace mlbpf
