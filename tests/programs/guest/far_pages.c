// Keeps the only pointers to its blocks in memory of the kind that its argument names, and loses
// one block besides. It says "ready", takes a line, says "done", and stays until its input ends.
#define OWN_MAIN
#include <fcntl.h>
#include <sys/mman.h>

#include "leaks/case.h"

enum { kPage = 4096 };
static const size_t kTiB = (size_t)1 << 40;

static char* map(size_t size, int flags, int file) {
  char* region = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
  if (region == MAP_FAILED) abort();
  madvise(region, size, MADV_NOHUGEPAGE);
  return region;
}

static NOINLINE void hold_at(char* slot) { *(void* volatile*)slot = calloc(1, 321); }

// Pages that were only read must not be taken for the written ones.
static void spread(int flags, size_t offset) {
  char* region = map(16 * kTiB, flags | MAP_ANONYMOUS, -1);
  for (int page = 1; page < 40; ++page) (void)*(volatile char*)(region + page * kPage);
  for (size_t i = 0; i < 16; ++i) hold_at(region + i * kTiB + i * offset);
}

static void in_file(const char* path) {
  const int file = open(path, O_RDWR);
  const off_t size = lseek(file, 0, SEEK_END);
  char* region = map(size, MAP_SHARED, file);
  hold_at(region + size / 2);
  // The page stays in the page cache, but this process's page table no longer shows it.
  madvise(region, size, MADV_DONTNEED);
  // A block that starts with such an address looks like a C++ object, whose vtable a scan reads.
  const char* constants = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  const void** lost = calloc(1, kControlSize);
  *lost = constants + size / 4 + 64;
  keep(lost);
}

static void in_many_mappings(void) {
  char* region = map(60000 * kPage, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  for (size_t page = 0; page < 60000; page += 2) {
    region[page * kPage] = 1;
    if (page % 4000 == 0) hold_at(region + page * kPage);
    if (mprotect(region + (page + 1) * kPage, kPage, PROT_NONE) != 0) abort();
  }
}

// 2 MiB in each of a private mapping, shared memory and the heap, where blocks end.
static void in_swap(void) {
  enum { kSize = 2 << 20, kBlock = 65530, kBlocks = 32 };
  static char* volatile blocks[kBlocks];
  for (int i = 0; i < kBlocks; ++i) blocks[i] = memset(malloc(kBlock), 1, kBlock);
  char* regions[] = {map(kSize, MAP_PRIVATE | MAP_ANONYMOUS, -1),
                     map(kSize, MAP_SHARED | MAP_ANONYMOUS, -1)};
  for (int i = 0; i < 2; ++i) {
    hold_at(memset(regions[i], 1, kSize));
    if (madvise(regions[i], kSize, MADV_PAGEOUT) != 0) abort();
  }
  madvise((char*)((uintptr_t)blocks[0] & -kPage) + kPage, kSize - 2 * kPage, MADV_PAGEOUT);
}

static NOINLINE void fill(const char* kind, const char* path) {
  if (strcmp(kind, "round") == 0) spread(MAP_PRIVATE, 0);
  if (strcmp(kind, "scattered") == 0) spread(MAP_PRIVATE, 12345678 * (size_t)kPage / 16);
  if (strcmp(kind, "shared") == 0) spread(MAP_SHARED, 12345678 * (size_t)kPage / 16);
  if (strcmp(kind, "file") == 0) in_file(path);
  if (strcmp(kind, "mappings") == 0) in_many_mappings();
  if (strcmp(kind, "swap") == 0) in_swap();
}

int main(int argc, char** argv) {
  waits = 1;
  say("ready\n");
  await_line();
  lose_control();
  fill(argv[1], argv[argc - 1]);
  scrub();
  say("done\n");
  // A process that never sleeps for long makes a scan take all its passes.
  while (getenv("RESTLESS") != NULL) usleep(500);
  finish();
}
