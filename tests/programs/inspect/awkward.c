// usage: awkward MODE
// Healthy programs, but for the modes `lose`, `sizes` and `large`, that are hard to inspect.
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

#include "target.h"

enum { kBlocks = 20000 };

static void* g_blocks[kBlocks];

static FRAME void fill(int from, int to) {
  for (int i = from; i < to; ++i) g_blocks[i] = calloc(1, 200 + i % 3 * 100);
}

// The pointers are hidden in memory, and are themselves only in the registers of a running thread.
static FRAME void* spin(void* unused) {
  uintptr_t hidden[40];
  for (int i = 0; i < 40; ++i) hidden[i] = ~(uintptr_t)calloc(1, 4321);
  __asm__ volatile(
      "pcmpeqd %%xmm15, %%xmm15\n"
      ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14\n"
      "movdqu 16*\\n(%0), %%xmm\\n\n"
      "pxor %%xmm15, %%xmm\\n\n"
      ".endr\n"
      ".irp n,8,9,10,11,12,13,14,15\n"
      "mov 176+8*\\n(%0), %%r\\n\n"
      "not %%r\\n\n"
      ".endr\n"
      "1: jmp 1b"
      :
      : "a"(hidden)
      : "memory");
  return unused;
}

// Overruns blocks with bytes that look like sizes, like pointers, or like nothing.
static void corrupt(unsigned seed) {
  for (int i = 0; i < kBlocks; i += 50) {
    free(g_blocks[i]);
    g_blocks[i] = NULL;
  }
  for (int count = 0; count < 8; ++count) {
    uintptr_t* block = g_blocks[(kBlocks / 4 + rand_r(&seed) % (kBlocks / 2)) | 1];
    const uintptr_t words[] = {0x4141414141414141, 0, 0x21, 0x100001, (uintptr_t)block, -15, 0x22};
    const uintptr_t word = words[rand_r(&seed) % 7];
    for (int i = 0; i < 200; ++i) block[i] = word;
  }
}

int main(int argc, char** argv) {
  if (MODE("sizes") || MODE("large")) {
    for (int i = 0; i < 1000; ++i) drop(calloc(1, MODE("large") ? 50000 : 1000 + 32 * i));
    step();
    _exit(0);
  }
  fill(0, kBlocks / 2);
  if (MODE("sbrk")) {
    // Only this memory leads to the first blocks, and it looks like a row of chunks.
    uintptr_t* own = sbrk(sizeof g_blocks * 2);
    for (int i = 0; i < kBlocks / 2; ++i) {
      own[4 * i + 1] = 0x21;
      own[4 * i + 2] = (uintptr_t)g_blocks[i];
      g_blocks[i] = NULL;
    }
  } else if (MODE("blocked")) {
    // The program break cannot pass this mapping.
    keep(mmap(sbrk(0), 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
  } else if (MODE("header")) {
    // Each page looks like the start of a chunk with a mapping of its own.
    uintptr_t* own =
        mmap(NULL, 4096 * 1000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    keep(calloc(1, 1 << 20));
    for (int i = 1; i < 1000; ++i) {
      own[512 * i + 1] = 4096 | 2;
      own[512 * i + 9] = (uintptr_t)g_blocks[i];
      g_blocks[i] = NULL;
    }
  } else if (MODE("shared") || MODE("packed") || MODE("secret")) {
    char* own = mmap(NULL, sizeof g_blocks, PROT_READ | PROT_WRITE,
                     (MODE("shared") ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
    memcpy(own + (MODE("packed") ? 3 : 0), g_blocks, sizeof g_blocks / 2);
    memset(g_blocks, 0, sizeof g_blocks);
    keep(own);
    if (MODE("secret")) madvise(own, sizeof g_blocks, MADV_DONTDUMP);
  } else if (MODE("registers")) {
    pthread_t thread;
    pthread_create(&thread, NULL, spin, NULL);
  }
  fill(kBlocks / 2, kBlocks);
  if (MODE("corrupt")) corrupt(atoi(argv[2]));
  if (MODE("lose")) {
    step();
    void* holders[500];
    for (int i = 0; i < 500; ++i) {
      void** holder = holders[i] = malloc(64 + i % 20 * 16);
      holder[4] = calloc(1, 3333);
    }
    for (int i = 0; i < 500; ++i) free(holders[i]);
  }
  step();
  _exit(0);
}
