// Follows dlopen and dlclose. By the time user space could read /proc/PID/maps, another library may
// lie at the same address, so the loader's list is sent in order with the stacks that need it.
#pragma once

#include "bpf/thread.h"

// Words of r_debug and link_map, from <link.h>.
enum { kDebugMap = 1, kDebugState = 3 };
enum { kLinkBias = 0, kLinkName = 1, kLinkDynamic = 2, kLinkNext = 3 };
enum { kLoaderConsistent = 0, kLoaderDeleting = 2 };
enum { kMaxLibraries = 8192 };

_Static_assert(sizeof(struct LibraryEvent) <= kChunkBytes, "it is put together in the window");

static __always_inline __u64 field(const struct Thread* thread, __u64 object, __u64 index) {
  return read_word(thread, object + index * thread->word_size);
}

static long send_library(__u32 step, struct Thread** context) {
  struct Thread* thread = *context;
  const __u64 link = thread->walk.wanted;
  if (!link) return 1;
  struct LibraryEvent* event = (struct LibraryEvent*)thread->window.bytes;
  event->bias = field(thread, link, kLinkBias);
  event->dynamic = field(thread, link, kLinkDynamic);
  __u64 length = bpf_probe_read_user_str(event->path, sizeof event->path,
                                         (const void*)field(thread, link, kLinkName));
  if (length > sizeof event->path) length = 0;
  send(event, __builtin_offsetof(struct LibraryEvent, path) + length);
  ++event->index;
  thread->walk.wanted = field(thread, link, kLinkNext);
  return 0;
}

__noinline int note_loader_change(struct Thread* thread, struct Process* process) {
  if (!thread || !process) return 0;
  const struct Probe* probe = &thread->call.probe;
  __u64 debug = thread->registers[kRegPc] + probe->own_code_start;
  if (probe->flags & kStateIsPointer) debug = read_word(thread, debug);
  const __u32 state = field(thread, debug, kDebugState);
  if (state == kLoaderDeleting) __sync_fetch_and_add(&process->unloads, 1);
  if (state != kLoaderConsistent) return 0;

  struct LibraryEvent* event = (struct LibraryEvent*)thread->window.bytes;
  event->header = (struct EventHeader){kEventLibrary, thread->process};
  event->index = 0;
  event->unloads = process->unloads;
  thread->walk.wanted = field(thread, debug, kDebugMap);
  struct Thread* context = thread;
  bpf_loop(kMaxLibraries, send_library, &context, 0);
  event->header.kind = kEventLibrariesEnd;
  send(event, __builtin_offsetof(struct LibraryEvent, path));
  return 0;
}
