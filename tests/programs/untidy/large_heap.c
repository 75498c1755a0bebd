// Fills a heap of so many MiB, which makes a scan slow, and may reserve so many TiB and make
// so many mappings besides. Then
// it keeps running, and loses a block every tenth of a second.
//
// usage: large_heap MIB [TIB [MAPPINGS]]
#include <sys/mman.h>

#include "target.h"

FRAME void lose_slowly(void) { memset(malloc(200), 0, 200); }

int main(int argc, char** argv) {
  for (int i = 0; i < atoi(argv[1]); ++i) keep(memset(malloc(1 << 20), 1, 1 << 20));
  if (argc > 2) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    *(char*)mmap(NULL, (size_t)atoi(argv[2]) << 40, PROT_READ | PROT_WRITE, flags, -1, 0) = 1;
  }
  for (int i = 0; argc > 3 && i < atoi(argv[3]) / 2; ++i) {
    char* pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pages[0] = 1;
    mprotect(pages + 4096, 4096, PROT_NONE);
  }
  say("step\n");
  for (int tick = 0;; ++tick) {
    if (tick % 20 == 0) lose_slowly();
    usleep(5000);
  }
}
