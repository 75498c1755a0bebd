// Maps, unmaps and remaps at random, and prints what is left as "ADDRESS SIZE FUNCTION" lines.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "heaps/seeded.h"

enum { kPage = 4096, kMaxPages = 1024, kMostAtOnce = 12 };

// The record is by page, so that it shares no idea with a ledger of ranges.
static __thread struct page {
  char* address;
  int call;
  const char* function;
} pages[kMaxPages];
static __thread int count, calls;

static struct page* find(const char* address) {
  for (int i = 0; i < count; ++i) {
    if (pages[i].address == address) return &pages[i];
  }
  return NULL;
}

static void forget(char* start, size_t size) {
  for (size_t offset = 0; offset < size; offset += kPage) {
    struct page* page = find(start + offset);
    if (page) *page = pages[--count];
  }
}

static void remember(char* start, size_t size, const char* function) {
  if (start == MAP_FAILED) return;
  forget(start, size);
  ++calls;
  for (size_t offset = 0; offset < size; offset += kPage) {
    pages[count++] = (struct page){start + offset, calls, function};
  }
}

// How many bytes from `first` on are this thread's, and with `one_call` from the same call.
static size_t extent(const struct page* first, int one_call) {
  for (size_t size = kPage;; size += kPage) {
    const struct page* next = find(first->address + size);
    if (!next || (one_call && next->call != first->call)) return size;
  }
}

static size_t any_size(size_t most) {
  return 1 + below(most < kMostAtOnce * kPage ? most : kMostAtOnce * kPage);
}

__attribute__((noipa)) static void map_anywhere(void) {
  const size_t size = any_size(SIZE_MAX);
  remember(mmap(NULL, size, below(4), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size, __func__);
}

__attribute__((noipa)) static void map_fixed(const struct page* at) {
  const size_t size = any_size(extent(at, 0));
  const int fixed = below(4) ? MAP_FIXED : MAP_FIXED_NOREPLACE;
  remember(mmap(at->address, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | fixed, -1, 0), size,
           __func__);
}

static void unmap(const struct page* at) {
  char* start = at->address + (below(10) == 0);  // An odd address fails.
  const size_t size = any_size(extent(at, 0));
  if (munmap(start, size) == 0) forget(start, size);
}

__attribute__((noipa)) static void remap(const struct page* from, const struct page* to) {
  char* old = from->address;
  const size_t old_size = any_size(extent(from, 1));
  const int flags = (int[]){0, MREMAP_MAYMOVE, MREMAP_MAYMOVE | MREMAP_FIXED}[below(3)];
  const size_t size = any_size(flags & MREMAP_FIXED ? extent(to, 0) : SIZE_MAX);
  char* moved = mremap(old, old_size, size, flags, to->address);
  if (moved != MAP_FAILED) forget(old, old_size);
  remember(moved, size, __func__);
}

static void* work(void* first_seed) {
  seed = (uintptr_t)first_seed;
  for (int step = 0; step < kSteps; ++step) {
    const int choice = count == 0 ? 0 : count > kMaxPages - kMostAtOnce ? 3 : below(6);
    if (choice == 0) {
      map_anywhere();
    } else if (choice == 1) {
      map_fixed(&pages[below(count)]);
    } else if (choice == 2) {
      remap(&pages[below(count)], &pages[below(count)]);
    } else {
      unmap(&pages[below(count)]);
      if (count < kMaxPages / 4) map_anywhere();
    }
  }
  for (const struct page* page = pages; page < pages + count; ++page) {
    const struct page* before = find(page->address - kPage);
    if (before && before->call == page->call) continue;
    printf("%p %zu %s\n", page->address, extent(page, 1), page->function);
  }
  return NULL;
}

int main(int argc, char** argv) { run_seeded(argv, work); }
