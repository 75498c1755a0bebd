// Turns the registers at a probe into a stack id, and sees to it that user space learns its frames.
//
// Frames are module and offset, so one id serves every process and load address. Where the walk
// meets code that user space has not described yet, it sends the raw stack instead.
#pragma once

#include "bpf/known_walks.h"

enum { kSentWays = 16 };
enum Outcome { kWalking, kWhole, kTruncated, kUndescribed };

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1);
  __type(key, struct CodeKey);
  __type(value, struct CodeRange);
} code_ranges SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1);
  __type(key, struct RowPageKey);
  __type(value, struct RowPage);
} row_pages SEC(".maps");

// Threads overwrite entries without a lock. `check` ties the other words to each other and to the
// address, so that a torn entry is a miss.
struct CachedRule {
  __u64 check;
  __u64 frame;
  union {
    struct Row row;  // Its address field says whether the code is permanent.
    __u64 row_bits[2];
  };
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct CachedRule);
} rule_cache SEC(".maps");

// Ids whose frames user space has. Forgetting one costs sending it again, and waking the reader.
// Narrower sets would begin to overflow while the table is half empty.
struct SentSet {
  __u64 ways[kSentWays];
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct SentSet);
} sent_stacks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_STACK_TRACE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, 127 * sizeof(__u64));
} stack_traces SEC(".maps");

struct Walker {
  struct Thread* thread;
  struct Process* process;
  struct StackEvent* event;
};

// Where loops are real, a step that is a global function is verified once and not at each turn.
#ifdef ABI_MIPS
#define WALK_STEP(step)                                                                   \
  static __always_inline long step##_inline(__u32, struct Walker*);                       \
  __noinline int step##_alone(__u32 turn, struct Thread* thread, struct Process* process, \
                              struct StackEvent* event) {                                 \
    struct Walker walker = {thread, process, event};                                      \
    return !thread || !process || step##_inline(turn, &walker);                           \
  }                                                                                       \
  static __always_inline long step(__u32 turn, struct Walker* walker) {                   \
    return step##_alone(turn, walker->thread, walker->process, walker->event);            \
  }                                                                                       \
  static __always_inline long step##_inline(__u32 turn, struct Walker * walker)
#else
#define WALK_STEP(step) static long step(__u32 turn, struct Walker* walker)
#endif

static __always_inline struct SentSet* sent_set(__u64 stack) {
  const __u32 index = (stack >> 32) & (cache_size / 4 - 1);
  return bpf_map_lookup_elem(&sent_stacks, &index);
}

__noinline int was_sent(__u64 stack) {
  const struct SentSet* set = sent_set(stack);
  if (!set) return false;
#pragma unroll
  for (int way = 0; way < kSentWays; ++way) {
    if (set->ways[way] == stack) return true;
  }
  return false;
}

static __always_inline void note_sent(__u64 stack) {
  struct SentSet* set = sent_set(stack);
  if (set) set->ways[bpf_get_prandom_u32() % kSentWays] = stack;
}

WALK_STEP(search_ranges) {
  struct Walk* walk = &walker->thread->walk;
  if (walk->low >= walk->high) return 1;
  const struct CodeKey key = {walker->process->code_version, (walk->low + walk->high) / 2};
  const struct CodeRange* range = bpf_map_lookup_elem(&code_ranges, &key);
  if (!range) return 1;
  if (walk->wanted < range->start) {
    walk->high = key.index;
  } else if (walk->wanted >= range->end) {
    walk->low = key.index + 1;
  } else {
    walk->range = *range;
    return 1;
  }
  return 0;
}

WALK_STEP(search_rows) {
  struct Walk* walk = &walker->thread->walk;
  if (walk->low >= walk->high) return 1;
  const __u32 middle = (walk->low + walk->high) / 2;
  const struct RowPageKey key = {walk->range.module, middle / kRowsPerPage};
  const struct RowPage* page = bpf_map_lookup_elem(&row_pages, &key);
  __u64 index = middle % kRowsPerPage;
  barrier_var(index);
  if (!page || index >= kRowsPerPage) {
    walk->row.rule = kCut;
    return 1;
  }
  if (page->rows[index].address <= walk->wanted) {
    walk->row = page->rows[index];
    walk->low = middle + 1;
  } else {
    walk->high = middle;
  }
  return 0;
}

// Fills walk.range and walk.row for the call before walk.pc. False if no range holds it.
__noinline int find_rule(struct Thread* thread, struct Process* process) {
  if (!thread || !process) return false;
  struct Walker walker = {thread, process};
  struct Walk* walk = &thread->walk;
  walk->wanted = walk->pc - 1;
  walk->low = walk->range.end = 0;
  walk->high = process->code_count;
  REPEAT(32, search_ranges, &walker);
  if (!walk->range.end) return false;

  walk->wanted -= walk->range.bias;
  walk->low = 0;
  walk->high = walk->range.rows;
  walk->row.rule = kCut;
  REPEAT(32, search_rows, &walker);
#ifdef ABI_X86
  if (walk->row.rule == kCut && process->has_jit) {
    walk->row = (struct Row){.cfa = kLargestJitFrame / 4, .rule = kChain};
  }
#endif
  return true;
}

static __always_inline long end_walk(struct Walk* walk, enum Outcome outcome) {
  walk->outcome = outcome;
  return 1;
}

// Moves `walk` to the caller's frame.
#ifdef ABI_X86
static __always_inline long apply_rule(struct Thread* thread, struct Row row) {
  struct Walk* walk = &thread->walk;
  const __u64 word = thread->word_size;
  const __s64 offset = row.cfa * 4;
  __u64 cfa;
  if (row.rule > kFromFp) spoil_trail(walk);
  if (row.rule == kFromSp) {
    cfa = walk->sp + offset;
  } else if (row.rule == kFromFp) {
    cfa = walk->fp + offset;
    if (walk->fp_slot) {
      add_to_trail(walk, walk->fp_slot, walk->fp);
    } else {
      walk->trail.needs_fp = true;
    }
  } else if (row.rule == kPlt) {
    cfa = walk->sp + (((walk->pc - 1) & 15) >= row.cfa ? 2 * word : word);
  } else if (row.rule == kRealigned) {
    cfa = read_word(thread, walk->fp + offset);
    walk->fp = read_word(thread, walk->fp);
  } else if (row.rule == kChain) {
    const __u64 link = walk->fp;
    if (link & (word - 1) || (offset && link - walk->sp > offset))
      return end_walk(walk, kTruncated);
    walk->fp = read_stack(thread, link);
    walk->pc = read_stack(thread, link + word);
    walk->sp = link + 2 * word;
    return walk->pc ? 0 : end_walk(walk, kTruncated);
  } else if (row.rule == kSignal) {
    const __u64 saved_sp = walk->sp + offset;
    walk->fp = read_word(thread, saved_sp - (word == 8 ? 40 : 4));
    // The interrupted instruction is treated as if it were a call, whose end is looked up less one.
    walk->pc = read_word(thread, saved_sp + (word == 8 ? 8 : 28)) + 1;
    walk->sp = read_word(thread, saved_sp);
    walk->left_handler = true;
    return 0;
  } else {
    return end_walk(walk, row.rule == kOutermost ? kWhole : kTruncated);
  }
  if (cfa <= walk->sp) return end_walk(walk, kTruncated);

  // An epilogue's rows still name the slot that fp has just been popped from.
  const __u64 fp_slot = cfa - row.fp * 4;
  if (row.fp && fp_slot >= walk->sp) walk->fp = read_stack(thread, walk->fp_slot = fp_slot);
  // A return probe has replaced the return address of the allocator's outermost call.
  walk->pc = cfa - word == thread->allocating.sp ? thread->allocating.return_address
                                                 : read_stack(thread, cfa - word);
  add_to_trail(walk, cfa - word, walk->pc);
  walk->sp = cfa;
  return walk->pc ? 0 : end_walk(walk, kTruncated);
}
#else
static __always_inline long apply_rule(struct Thread* thread, struct Row row) {
  struct Walk* walk = &thread->walk;
  if (row.rule != kFromSp && row.rule != kFromFp) {
    return end_walk(walk, row.rule == kOutermost ? kWhole : kTruncated);
  }
  const __u64 cfa = (row.rule == kFromSp ? walk->sp : walk->fp) + row.cfa * 4;
  if (cfa < walk->sp + row.link * 4) return end_walk(walk, kTruncated);
  if (row.fp) walk->fp = read_stack(thread, cfa - row.fp * 4);
  walk->pc = (row.link ? read_stack(thread, cfa - row.link * 4) : walk->link) & code_bits;
  if (cfa == thread->allocating.sp) walk->pc = thread->allocating.return_address;
  walk->sp = cfa;
  walk->link = 0;
  return walk->pc ? 0 : end_walk(walk, kTruncated);
}
#endif

WALK_STEP(walk_frame) {
  struct Thread* thread = walker->thread;
  struct Process* process = walker->process;
  struct Walk* walk = &thread->walk;

  const __u64 key = mix(process->code_version * 0xd6e8feb86659fd93ULL, walk->pc);
  const __u32 index = (key >> 32) & (cache_size - 1);
  struct CachedRule* cached = bpf_map_lookup_elem(&rule_cache, &index);
  if (!cached) return 1;
  struct CachedRule rule = *cached;
  if ((rule.check ^ rule.frame ^ rule.row_bits[0] ^ rule.row_bits[1]) != key) {
    if (!find_rule(thread, process)) return end_walk(walk, kUndescribed);
    rule.row = walk->row;
    rule.row.address = walk->range.permanent;
    rule.frame = walk->range.module
                     ? (__u64)walk->range.module << 32 | (__u32)(walk->pc - walk->range.bias)
                     : ABI_ANONYMOUS_FRAME | walk->pc;
    if (rule.row.rule == kSignal) ++rule.frame;  // Nothing called the trampoline.
    rule.check = key ^ rule.frame ^ rule.row_bits[0] ^ rule.row_bits[1];
    *cached = rule;
  }
  if (!rule.row.address && walk->stale) return end_walk(walk, kUndescribed);

  __u64 count = walk->count;
  barrier_var(count);
  if (count >= kMaxFrames || !walker->event) return 1;
  walker->event->frames[count] = rule.frame;
  walk->count = count + 1;
  // A stack through generated code is one program's, and user space drops it with that program.
  walk->hash = mix(walk->hash ^ (rule.frame >> 63) * thread->process, rule.frame);
  return apply_rule(thread, rule.row);
}

WALK_STEP(hash_word) {
  struct Thread* thread = walker->thread;
  const struct Process* process = walker->process;
  const __u64 address = thread->walk.sp + (__u64)turn * thread->word_size;
  const __u64 word = read_stack(thread, address);
  if (!thread->window_size) return 1;
  if ((word >= process->library_floor && word < 1ULL << 48) ||
      (word >= process->executable_start && word < process->executable_end)) {
    thread->walk.hash = mix(thread->walk.hash, word ^ (__u64)turn << 48);
  }
  return 0;
}

WALK_STEP(send_chunk) {
  struct Thread* thread = walker->thread;
  if (!fill_window(thread, thread->walk.wanted)) return 1;
  __u64 size = thread->window_size;
  barrier_var(size);
  if (size > kChunkBytes) return 1;
  thread->walk.wanted += size;
  thread->window.header = (struct EventHeader){kEventStackChunk, thread->process};
  if (send(&thread->window, __builtin_offsetof(struct StackChunkEvent, bytes) + size)) return 0;
  return end_walk(&thread->walk, kTruncated);
}

// Stacks that have the same possible return addresses in the same places unwind alike, so they get
// one id and only the first is copied.
static __always_inline __u64 copy_stack(struct Walker* walker, __u64 pc, __u64 sp, __u64 fp) {
  struct Thread* thread = walker->thread;
  struct Walk* walk = &thread->walk;
  walk->sp = walk->wanted = sp;
  walk->hash = mix(mix(mix(thread->process, sp), walker->process->unloads), pc);
  REPEAT(LONG_OR_SHORT(kMaxCopyChunks * kChunkBytes / thread->word_size, 1024), hash_word, walker);
  const __u64 stack = walk->hash | 1;
  if (was_sent(stack)) return stack;

  walk->outcome = kWhole;
  REPEAT(LONG_OR_SHORT(kMaxCopyChunks, 8), send_chunk, walker);
  struct StackCopyEvent event = {
      {kEventStackCopy, thread->process}, thread->window.thread, stack, pc, sp, fp};
  if (walk->outcome == kWhole && send(&event, sizeof event)) note_sent(stack);
  return stack;
}

// Walks from walk.pc, walk.sp and walk.fp, and leaves the id in call.stack.
__noinline int walk_stack(struct Thread* thread, struct Process* process) {
  if (!thread || !process) return 0;
  struct Walk* walk = &thread->walk;
  const __u64 pc = walk->pc, sp = walk->sp, fp = walk->fp;
  // User space changes the code's version first, so that is read last.
  walk->stale = process->unloads ^ process->code_unloads;
  barrier();
  const __u64 key = walk_key(walk, process);
  const bool recalls = unwind_mode == kUnwindTables && may_recall(thread);
  if (recalls && recall_walk(thread, key)) {
    thread->call.outside_handlers = true;
    return 0;
  }
  walk->left_handler = false;
  begin_trail(walk, key);
  struct StackEvent* event = per_thread(&stack_buffers);
  struct Walker walker = {thread, process, event};
  walk->outcome = kUndescribed;
  if (event && unwind_mode == kUnwindTables) {
    walk->outcome = kWalking;
    walk->count = walk->hash = 0;
    REPEAT(max_depth, walk_frame, &walker);
  }
  if (!event || walk->outcome == kUndescribed) {
    thread->call.stack = copy_stack(&walker, pc, sp, fp);
    return 0;
  }

  const bool truncated = walk->outcome != kWhole;
  thread->call.outside_handlers = !truncated && !walk->left_handler;
  const __u64 stack = thread->call.stack = mix(walk->hash, truncated) | 1;
  if (was_sent(stack)) {
    if (recalls && !truncated) keep_trail(walk, key, fp, stack);
    return 0;
  }
  __u64 count = walk->count;
  barrier_var(count);
  if (count > kMaxFrames) return 0;
  event->header = (struct EventHeader){kEventStack, thread->process};
  event->stack = stack;
  event->count = count;
  event->truncated = truncated;
  if (send(event, __builtin_offsetof(struct StackEvent, frames) + count * 8)) note_sent(stack);
  return 0;
}

// At a function's entry the chain of frame pointers skips the caller, so its pc is sent too.
static __always_inline void trace_frame_pointers(void* context, struct Thread* thread,
                                                 const struct Process* process) {
  struct FramePointersEvent event = {{kEventFramePointers, thread->process},
                                     0,
                                     thread->walk.pc,
                                     bpf_get_stackid(context, &stack_traces, BPF_F_USER_STACK)};
  event.stack = mix(mix(mix(thread->process, event.pc), process->unloads), event.trace) | 1;
  thread->call.stack = event.stack;
  if (!was_sent(event.stack) && send(&event, sizeof event)) note_sent(event.stack);
}
