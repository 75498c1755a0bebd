// Adds CPython's frames to a stack id, since many Python stacks share one native stack.
//
// The interpreter's memory may be gone by the time that user space hears of a frame. So the name,
// the file and the table of lines of each code object are sent once, as they lie in memory.
#pragma once

#include "bpf/traps.h"
#include "bpf/unwind.h"

#ifdef ABI_MIPS
static __always_inline void add_python_frames(struct Thread* thread, struct Process* process,
                                              __u64 sp) {}
#else
enum {
  kPythonViewBytes = 256,
  kMaxPythonThreads = 4096,
  kDeepestPythonStack = 4 << 20,
  kPythonReadsPerTrap = 12,

};

// It lies in the thread's stack buffer, which is free once the native stack has been sent.
struct PythonWalk {
  __u64 sp;
  __u64 interpreter, thread;  // Where the search for the thread's state has got to.
  __u64 state, distance;      // The best so far.
  __u64 frame;
  __u64 highest;  // Of the addresses that may lie on the thread's stack.
  __u64 reads;
  __u64 is_described;                          // All of its code has been sent.
  __u64 code, object, size, first_line, part;  // Of what is being sent.
  __u8 view[kPythonViewBytes + 8];
  struct PythonStackEvent event;
};
_Static_assert(sizeof(struct PythonWalk) <= sizeof(struct StackEvent), "it must fit the buffer");

struct PythonWalker {
  struct PythonWalk* walk;
  struct Process* process;
};

static __always_inline __u64 python_word(struct PythonWalk* walk, __u64 address) {
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof word, (const void*)address);
  ++walk->reads;
  return word;
}

static __always_inline bool fill_view(struct PythonWalk* walk, __u64 address, __u64 size) {
  ++walk->reads;
  return bpf_probe_read_user(walk->view, size & (kPythonViewBytes - 1), (const void*)address) == 0;
}

static __always_inline __u64 view_word(const struct PythonWalk* walk, __u64 offset) {
  const __u64 word = *(const __u64*)&walk->view[offset & (kPythonViewBytes - 8)];
  return word >> offset % 8 * 8;
}

static __always_inline __u64 current_frame(struct PythonWalk* walk,
                                           const struct PythonLayout* layout, __u64 state) {
  walk->highest = layout->c_frame ? python_word(walk, state + layout->c_frame) : state;
  return python_word(walk, (layout->instructions ? walk->highest : state) + layout->frame);
}

// A thread's id is the address of its descriptor, which lies just above its stack. That of the main
// thread lies elsewhere, but its state is the last. A thread has a state in each of its
// interpreters.
static long visit_python_thread(__u32 turn, struct PythonWalker* walker) {
  struct PythonWalk* walk = walker->walk;
  const struct PythonLayout* layout = &walker->process->python;
  const __u64 state = walk->thread;
  if (!state) {
    if (!walk->interpreter) return 1;
    walk->thread = python_word(walk, walk->interpreter + layout->first_thread);
    walk->interpreter = python_word(walk, walk->interpreter + layout->next_interpreter);
    return 0;
  }
  walk->thread = python_word(walk, state + layout->next_thread);
  __u64 distance = python_word(walk, state + layout->thread_id) - walk->sp;
  const __u64 task = bpf_get_current_pid_tgid();
  if (distance > kDeepestPythonStack && !walk->thread && task >> 32 == (__u32)task) {
    distance = kDeepestPythonStack;
  }
  if (distance < walk->distance ||
      (distance == walk->distance && !current_frame(walk, layout, walk->state))) {
    walk->state = state;
    walk->distance = distance;
  }
  return 0;
}

static long send_python_chunk(__u32 turn, struct PythonWalker* walker) {
  struct PythonWalk* walk = walker->walk;
  const __u64 offset = (__u64)turn * kPythonChunkBytes;
  if (offset >= walk->size) return 1;
  struct PythonCodeEvent* event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  if (!event) {
    walk->code = 0;
    return 1;
  }
  __u64 size = walk->size - offset;
  if (size > kPythonChunkBytes) size = kPythonChunkBytes;
  const bool is_read = !bpf_probe_read_user(event->bytes, size, (void*)(walk->object + offset));
  event->header = (struct EventHeader){kEventPythonCode, walker->process->id};
  event->code = walk->code;
  event->object = walk->object;
  event->first_line = walk->first_line;
  event->part = walk->part;
  event->offset = offset;
  event->size = is_read ? size : 0;
  bpf_ringbuf_submit(event, 0);
  walk->reads += kPythonReadsPerTrap / 2;
  return !is_read;
}

// The view holds the code object.
static long send_python_part(__u32 part, struct PythonWalker* walker) {
  struct PythonWalk* walk = walker->walk;
  const struct PythonLayout* layout = &walker->process->python;
  if (!walk->code) return 1;
  walk->part = part;
  walk->object = view_word(walk, part == kPythonName   ? layout->name
                                 : part == kPythonFile ? layout->file
                                                       : layout->lines);
  const __u64 length = python_word(walk, walk->object + kPythonLength);
  if (part == kPythonLines) {
    walk->size = kPythonBytesHeader + length;
  } else {
    const __u64 state = python_word(walk, walk->object + kPythonTextState);
    const __u64 header = layout->ascii_header + (state & kPythonAscii ? 0 : layout->wide_header);
    walk->size = header + (length < kLongestPythonText ? length : 0) * (state >> 2 & 7);
  }
  REPEAT(kMaxPythonChunks, send_python_chunk, walker);
  return 0;
}

// A new code object may take a dead one's place, so the id also depends on what it points to.
static __always_inline __u64 python_code_id(struct PythonWalker* walker, __u64 code) {
  struct PythonWalk* walk = walker->walk;
  const struct PythonLayout* layout = &walker->process->python;
  const __u64 name = view_word(walk, layout->name), lines = view_word(walk, layout->lines);
  walk->first_line = (__u32)view_word(walk, layout->first_line);
  __u64 id = mix(mix(mix(walker->process->id, code), name), lines);
  id = mix(mix(id, view_word(walk, layout->file)), walk->first_line);
  id = mix(id, python_word(walk, name + kPythonHash));
  id = mix(id, python_word(walk, lines + kPythonLength));
  return mix(id, python_word(walk, lines + kPythonBytesHeader)) | 1;
}

static long visit_python_frame(__u32 turn, struct PythonWalker* walker) {
  struct PythonWalk* walk = walker->walk;
  const struct PythonLayout* layout = &walker->process->python;
  if (!walk->frame || !fill_view(walk, walk->frame, layout->frame_bytes)) return 1;
  if (walk->frame > walk->highest) walk->highest = walk->frame;
  walk->frame = view_word(walk, layout->previous);
  // From 3.14 on, the pointer may have a tag.
  const __u64 code = view_word(walk, layout->code) & ~7ULL;
  const __u64 position = view_word(walk, layout->position);
  struct PythonFrame frame = {.mark = (__u8)view_word(walk, layout->mark)};
  if (!layout->least_shim || frame.mark < layout->least_shim) {
    if (!fill_view(walk, code, layout->code_bytes)) return 1;
    frame.offset = layout->instructions ? position - code - layout->instructions : 2 * position;
    frame.code = walk->code = python_code_id(walker, code);
    if (!was_sent(frame.code)) {
      REPEAT(kPythonParts, send_python_part, walker);
      if (walk->code) note_sent(walk->code);
    }
    walk->is_described &= walk->code != 0;
  }
  __u64 count = walk->event.count;
  barrier_var(count);
  if (count >= kMaxPythonFrames) return 1;
  walk->event.frames[count] = frame;
  walk->event.count = count + 1;
  walk->event.stack = mix(mix(walk->event.stack, frame.code), frame.offset);
  return 0;
}

// Leaves the id of the whole stack in call.stack, which has that of the native one.
__noinline int walk_python_stack(struct Thread* thread, struct Process* process, __u64 sp) {
  struct PythonWalk* walk = per_thread(&stack_buffers);
  if (!thread || !process || !walk) return 0;
  struct PythonWalker walker = {walk, process};
  struct PythonStackEvent* event = &walk->event;
  walk->sp = sp;
  walk->thread = walk->state = walk->reads = 0;
  walk->distance = kDeepestPythonStack;
  walk->interpreter = python_word(walk, process->python.interpreters);
  REPEAT(kMaxPythonThreads, visit_python_thread, &walker);
  walk->frame = walk->state ? current_frame(walk, &process->python, walk->state) : 0;
  walk->is_described = true;
  event->count = 0;
  event->stack = mix(process->id, thread->call.stack);
  REPEAT(kMaxPythonFrames, visit_python_frame, &walker);
  if (counts_traps) __sync_fetch_and_add(&process->traps, walk->reads / kPythonReadsPerTrap + 1);

  __u64 count = event->count;
  barrier_var(count);
  // The interpreter keeps some of a thread's records on that thread's stack.
  const bool is_own = walk->highest > sp || walk->frame || walk->distance < kDeepestPythonStack;
  if (!count || count > kMaxPythonFrames || !is_own || !walk->is_described) return 0;
  event->stack |= 1;
  if (!was_sent(event->stack)) {
    event->header = (struct EventHeader){kEventPythonStack, process->id};
    event->native_stack = thread->call.stack;
    event->truncated = walk->frame != 0;
    if (!send(event, __builtin_offsetof(struct PythonStackEvent, frames) +
                         count * sizeof(struct PythonFrame))) {
      return 0;
    }
    note_sent(event->stack);
  }
  thread->call.stack = event->stack;
  return 0;
}

static __always_inline void add_python_frames(struct Thread* thread, struct Process* process,
                                              __u64 sp) {
  if (process->python.interpreters) walk_python_stack(thread, process, sp);
}
#endif
