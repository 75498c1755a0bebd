// An arena whose functions are all inlined, carved from one malloc block.
#include <stdio.h>
#include <stdlib.h>

#include "mlbpf/annotate.h"

#define INLINED static inline __attribute__((always_inline))
#define STEP __attribute__((noinline))

char* arena;
static size_t used;

INLINED void* arena_take(size_t size) {
  void* block = size > 1000 ? NULL : arena + (used += size) - size;
  MLBPF_MARK_ALLOC(frames, block, size);
  return block;
}

INLINED void* arena_grow(void* old, size_t size) {
  void* block = arena + (used += size) - size;
  MLBPF_MARK_RESIZE(frames, old, block, size);
  return block;
}

INLINED void arena_give(void* block) { MLBPF_MARK_FREE(frames, block); }

STEP void leak_frames(int count) {
  for (int i = 0; i < count; ++i) arena_take(48);  // @leak
}

STEP void tidy_frames(void) {
  arena_give(arena_take(16));
  arena_give(arena_take(5000));
}

STEP void grow_frame(void) { arena_grow(arena_take(10), 70); }

STEP void take_tokens(void) {
  int token = 1;
  MLBPF_MARK_ALLOC(tokens, token++, 5);
  MLBPF_MARK_ALLOC(tokens, token++, 6);
  MLBPF_MARK_FREE(tokens, --token);
}

STEP void give_twice(void) {
  void* block = arena_take(8);
  arena_give(block);
  arena_give(block);
}

int main(int argc, char** argv) {
  arena = (char*)malloc(4096);
  puts("ready");
  fflush(stdout);
  const int order = getchar();
  leak_frames(argc + 6);
  tidy_frames();
  grow_frame();
  take_tokens();
  if (order == '2') give_twice();
  return argv == NULL;
}
