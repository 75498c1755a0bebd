// Single-steps through the allocator, so that a handler interrupts it at every instruction. The
// handler allocates too, but only sizes that glibc serves from the thread's cache without a lock.
//
// usage: interrupted same|above|below   (the stack that the handler runs on)
#include <pthread.h>
#include <sys/mman.h>
#include <x86intrin.h>

#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <initializer_list>

#include "target.h"

namespace {

constexpr uint64_t kTrapFlag = 0x100;
constexpr size_t kStackBytes = 1 << 18;
constexpr size_t kSharedSize = 40;  // The handler and the interrupted code both ask for it.
constexpr size_t kOwnSize = 300;

char* alternate_stack;
int signals, jumps;
void* volatile sink;  // Storing to it keeps a function's last call from being a tail call.

int steps_until_jump;
void* next_block;
sigjmp_buf landing;

// Not inlined, since pushing the flags would overwrite a caller's red zone.
FRAME void start_stepping() { __writeeflags(__readeflags() | kTrapFlag); }
FRAME void stop_stepping() { __writeeflags(__readeflags() & ~kTrapFlag); }

FRAME void handler_malloc() {
  free(malloc(kOwnSize));
  sink = nullptr;
}
FRAME void handler_new() {
  char* volatile block = new char[kOwnSize];
  delete[] block;
  sink = nullptr;
}
FRAME void* handler_shared() {
  void* volatile block = malloc(kSharedSize);
  free(block);
  return block;
}
FRAME void handler_mmap() {
  munmap(mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8192);
  sink = nullptr;
}

FRAME void on_step(int) {
  ++signals;
  handler_malloc();
  handler_new();
  handler_mmap();
  // It jumps only while malloc has not touched its list, which a jump would leave damaged.
  const bool is_untouched = handler_shared() == next_block;
  if (steps_until_jump > 0 && --steps_until_jump == 0 && is_untouched) siglongjmp(landing, 1);
}

// Each keeps one block and frees another.
#define STEPPED(name, make, release)       \
  FRAME void name() {                      \
    for (int turn = 0; turn < 2; ++turn) { \
      start_stepping();                    \
      auto* volatile block = make;         \
      if (turn == 0) release;              \
      stop_stepping();                     \
      if (turn == 1) keep(block);          \
    }                                      \
  }

void* volatile no_block;
STEPPED(by_malloc, malloc(kSharedSize), free(block))
STEPPED(by_mapping_malloc, malloc(64 << 20), free(block))
STEPPED(by_calloc, calloc(20, 100), free(block))
STEPPED(by_realloc, realloc(realloc(no_block, 2000), 90000), free(block))
STEPPED(by_aligned_alloc, aligned_alloc(16, 3008), free(block))
STEPPED(by_new, new char[kSharedSize], delete[] block)

FRAME void by_abandoned_malloc() {
  start_stepping();
  void* volatile block = malloc(kSharedSize);
  stop_stepping();
  free(block);
  sink = nullptr;
}

// Its frame leaves the return address of an abandoned call where it was.
FRAME void after_jump() {
  volatile char untouched[512];
  untouched[0] = 0;
  free(malloc(kSharedSize));
  if (untouched[0]) abort();
}

FRAME void jump_at_each_step() {
  static int step;
  for (step = 1;; ++step) {
    next_block = handler_shared();
    steps_until_jump = step;
    if (sigsetjmp(landing, 1) == 0) return by_abandoned_malloc();
    ++jumps;
    after_jump();
  }
}

FRAME void fill_cache(size_t size) {
  void* blocks[6];
  for (void*& block : blocks) block = malloc(size);
  for (void* block : blocks) free(block);
}

void* work(void*) {
  const stack_t stack = {.ss_sp = alternate_stack, .ss_size = kStackBytes};
  if (alternate_stack && sigaltstack(&stack, nullptr) != 0) abort();
  fill_cache(kSharedSize);
  fill_cache(kOwnSize);
  for (auto* each :
       {by_malloc, by_mapping_malloc, by_calloc, by_realloc, by_aligned_alloc, by_new}) {
    each();
  }
  jump_at_each_step();
  return nullptr;
}

}  // namespace

int main(int, char** argv) {
  char* stacks = static_cast<char*>(
      mmap(nullptr, 3 * kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (strcmp(argv[1], "below") == 0) alternate_stack = stacks;
  if (strcmp(argv[1], "above") == 0) alternate_stack = stacks + 2 * kStackBytes;
  struct sigaction action = {};
  action.sa_handler = on_step;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGTRAP, &action, nullptr);
  step();

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stacks + kStackBytes, kStackBytes);
  pthread_t thread;
  pthread_create(&thread, &attributes, work, nullptr);
  pthread_join(thread, nullptr);
  fprintf(stderr, "counted %d signals and %d jumps\n", signals, jumps);
  step();
}
