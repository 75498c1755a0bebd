// One leaking site among healthy ones of the same size and contents. A seed picks the size, the
// rates and which twins there are. The program twins.c and a simulation both run it, a millisecond
// a step.
#pragma once

#include <stdlib.h>
#include <string.h>

enum Twin { kLeak, kPassing, kBatches, kQueue, kTable, kRare, kCache, kTwins };
enum { kTwinSlots = 1 << 16 };

struct Twins {
  unsigned long random;
  long step;
  size_t size;
  int has[kTwins];
  int leak_every;  // In steps.
  int leak_burst;
  int leak_is_hot;  // Its site also makes passing blocks.
  int queue_slots;
  int rare_slots;
  void** slots[kTwins];
  long next[kTwins];
  void* (*make)(enum Twin twin, size_t size);
  void (*release)(void* block);
  void (*lose)(void* block);
};

static inline unsigned twins_below(struct Twins* twins, unsigned limit) {
  twins->random = twins->random * 6364136223846793005UL + 1442695040888963407UL;
  return (twins->random >> 33) % limit;
}

// The leak loses one block in each `leak_every` steps on average.
static inline void twins_begin(struct Twins* twins, unsigned long seed, int leak_every) {
  twins->random = seed * 0x9e3779b97f4a7c15UL + 1;
  twins->size = 24 + 16 * twins_below(twins, 40);
  for (int twin = 0; twin < kTwins; ++twin) {
    twins->has[twin] = twin == kPassing || twins_below(twins, 2);
    twins->slots[twin] = (void**)calloc(kTwinSlots, sizeof(void*));
  }
  twins->leak_burst = twins_below(twins, 4) == 0 ? 2 + twins_below(twins, 30) : 1;
  twins->leak_is_hot = twins_below(twins, 4) == 0;
  twins->leak_every = leak_every * twins->leak_burst;
  twins->queue_slots = 16 << twins_below(twins, 13);
  twins->rare_slots = 1 + twins_below(twins, 40);
}

static inline void twins_replace(struct Twins* twins, enum Twin twin, long slot) {
  twins->release(twins->slots[twin][slot]);
  twins->slots[twin][slot] = twins->make(twin, twins->size);
}

static inline void twins_step(struct Twins* twins) {
  const long step = ++twins->step;
  for (int i = 0; i < 100; ++i) twins->release(twins->make(kPassing, twins->size));
  for (int i = 0; twins->leak_is_hot && i < 20; ++i)
    twins->release(twins->make(kLeak, twins->size));
  if (twins->has[kBatches]) {
    const unsigned count = twins_below(twins, 1 + twins_below(twins, 30));
    for (unsigned i = 0; i < count; ++i)
      twins->slots[kBatches][i] = twins->make(kBatches, twins->size);
    for (unsigned i = 0; i < count; ++i) twins->release(twins->slots[kBatches][i]);
  }
  for (int i = 0; twins->has[kQueue] && i < 50; ++i)
    twins_replace(twins, kQueue, twins->next[kQueue]++ % twins->queue_slots);
  for (int i = 0; twins->has[kTable] && i < 20; ++i)
    twins_replace(twins, kTable, twins_below(twins, 20000));
  if (twins->has[kCache] && step % 4 == 0)
    twins_replace(twins, kCache, twins->next[kCache]++ % kTwinSlots);
  // This one is as rare as the leak, and frees a block just before the leak asks for one.
  const int rare_turn = twins->has[kRare] && step % (twins->leak_every / twins->leak_burst) == 0;
  void** const rare = &twins->slots[kRare][twins->next[kRare] % twins->rare_slots];
  if (rare_turn) twins->release(*rare);
  for (int i = 0; step % twins->leak_every == 0 && i < twins->leak_burst; ++i)
    twins->lose(twins->make(kLeak, twins->size));
  if (rare_turn) *rare = twins->make(kRare, twins->size), ++twins->next[kRare];
}
