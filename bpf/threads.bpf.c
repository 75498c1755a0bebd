// Copies out what the kernel has saved of each thread of one process, without stopping any. It
// knows the types of x86-64 and of arm64.
#include "bpf/abi.h"
#include "bpf/task_ids.h"

char LICENSE[] SEC("license") = "GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
#ifdef ABI_X86
struct pt_regs {
  unsigned long r15;  // The first of the general registers.
  unsigned long orig_ax;
  unsigned long ip;
  unsigned long sp;
};
union fpregs_state {
  __u8 __padding[1];
};
struct fpstate {
  unsigned int size;
  union fpregs_state regs;
};
struct fpu {
  struct fpstate* fpstate;
};
struct desc_struct {
  __u16 limit0;
};
struct thread_struct {
  struct desc_struct tls_array[3];
  unsigned short gsindex;
  unsigned long fsbase;
  unsigned long gsbase;
  struct fpu fpu;  // From Linux 6.16 it follows the task_struct instead.
};
#else
struct user_pt_regs {
  __u64 regs[31];
  __u64 sp;
};
struct pt_regs {
  struct user_pt_regs user_regs;
  int syscallno;
};
struct user_fpsimd_state {
  __u32 fpsr;
};
struct thread_struct {
  struct {
    unsigned long tp_value;
    struct user_fpsimd_state fpsimd_state;  // It starts with the vector registers.
  } uw;
};
#endif
struct thread_info {
  __u32 cpu;
};
struct signal_struct {
  void* oom_mm;
};
struct task_struct {
  struct thread_info thread_info;
  unsigned int __state;
  unsigned int policy;
  void* mm;
  struct signal_struct* signal;
  unsigned long nvcsw;
  unsigned long nivcsw;
  unsigned long sas_ss_sp;
  unsigned long sas_ss_size;
  struct thread_struct thread;
};
struct task_struct___int_flag {
  int on_cpu;
};
struct bpf_iter_meta {
  struct seq_file* seq;
};
struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
};
#pragma clang attribute pop

// Too large for the stack. Its one reader runs the iterator on one thread at a time.
static struct ThreadRecord record;

#ifdef ABI_X86
enum { kFirstTlsDescriptor = 12, kTlsDescriptors = 3, kXmmOffset = 160 };

static __always_inline void read_vectors(struct task_struct* task) {
  const char* base = 0;
  bpf_probe_read_kernel(&base, sizeof base, &task);
  const struct fpu* fpu = bpf_core_field_exists(task->thread.fpu)
                              ? (const void*)(base + bpf_core_field_offset(task->thread.fpu))
                              : (const void*)(base + bpf_core_type_size(struct task_struct));
  const struct fpstate* state = BPF_CORE_READ(fpu, fpstate);
  __u64 size = BPF_CORE_READ(state, size) - kXmmOffset;
  if (size > kVectorBytes) size = kVectorBytes;
  bpf_probe_read_kernel(record.vectors, size, (const char*)&state->regs + kXmmOffset);
  record.vector_bytes = size;
}

static __always_inline void read_registers(struct task_struct* task, const struct pt_regs* saved) {
  bpf_probe_read_kernel(record.registers, sizeof record.registers, &saved->r15);
  record.system_call = BPF_CORE_READ(saved, orig_ax);
  record.pc = BPF_CORE_READ(saved, ip);
  record.stack_pointer = BPF_CORE_READ(saved, sp);
  // The selector follows ip in every version, under several names.
  bpf_probe_read_kernel(&record.code_segment, sizeof(__u16), (const char*)&saved->ip + 8);

  record.tls_base = BPF_CORE_READ(task, thread.fsbase);
  record.gs_base = BPF_CORE_READ(task, thread.gsbase);
  __u64 descriptors[kTlsDescriptors] = {};
  bpf_probe_read_kernel(descriptors, sizeof descriptors, &task->thread.tls_array);
  const __u32 slot = (BPF_CORE_READ(task, thread.gsindex) >> 3) - kFirstTlsDescriptor;
  record.gs_descriptor = slot == 1 ? descriptors[1] : slot == 2 ? descriptors[2] : descriptors[0];
  read_vectors(task);
}
#else
static __always_inline void read_registers(struct task_struct* task, const struct pt_regs* saved) {
  bpf_probe_read_kernel(record.registers, sizeof record.registers, &saved->user_regs);
  record.system_call = BPF_CORE_READ(saved, syscallno);
  record.stack_pointer = BPF_CORE_READ(saved, user_regs.sp);
  record.tls_base = BPF_CORE_READ(task, thread.uw.tp_value);
  bpf_probe_read_kernel(record.vectors, kVectorBytes, &task->thread.uw.fpsimd_state);
  record.vector_bytes = kVectorBytes;
}
#endif

SEC("iter/task")
int read_thread(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task || !BPF_CORE_READ(task, mm)) return 0;
  record.id = local_id(task);
  record.cpu = BPF_CORE_READ(task, thread_info.cpu);
  record.runnable = BPF_CORE_READ(task, __state) == 0;
  // Its width varies, but its first byte holds the flag.
  bpf_probe_read_kernel(&record.on_cpu, 1, &((struct task_struct___int_flag*)task)->on_cpu);
  record.policy = BPF_CORE_READ(task, policy);
  record.out_of_memory = BPF_CORE_READ(task, signal, oom_mm) != 0;
  record.context_switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);

  read_registers(task, (const void*)bpf_task_pt_regs(task));
  record.signal_stack = BPF_CORE_READ(task, sas_ss_sp);
  record.signal_stack_size = BPF_CORE_READ(task, sas_ss_size);

  bpf_seq_write(context->meta->seq, &record, sizeof record);
  return 0;
}

// Run on another CPU, it interrupts the thread there, which saves that thread's registers.
SEC("raw_tp")
int interrupt(void* context) { return 0; }
