// running WHAT: does that after its first step, and goes on until its input ends.
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "target.h"

enum { kEntries = 100, kTableBytes = 65536 };

FRAME static void lose_each_size(void) {
  for (size_t size = 64; size <= 65536; size *= 4) {
    for (int i = 0; i < 200; ++i) drop(memset(malloc(size), 1, size));
  }
}

FRAME static void wipe_stack(void) {
  char junk[16384];
  explicit_bzero(junk, sizeof junk);
}

FRAME static void submit_requests(void) {
  static char buffer[64];
  aio_context_t context = 0;
  if (syscall(SYS_io_setup, 64, &context) != 0) _exit(1);
  for (int i = 0; i < 20; ++i) {
    struct iocb request = {.aio_data = (long)calloc(1, 200),
                           .aio_fildes = open("/proc/self/exe", O_RDONLY),
                           .aio_buf = (long)buffer,
                           .aio_nbytes = sizeof buffer};
    if (syscall(SYS_io_submit, context, 1, &(struct iocb*){&request}) != 1) _exit(1);
  }
}

static void** map_table(long address) {
  return mmap((void*)address, kTableBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
              0);
}

// With `spaces`, the table takes turns among that many mappings, which are emptied and stay.
FRAME static void move_table(long spaces) {
  // These make a pass last longer than a table does.
  for (int i = 0; i < 1000; ++i) keep(memset(malloc(65000), 1, 65000));
  const long first = 6L << 44;
  for (long i = 1; i < spaces; ++i) map_table(first + (i << 24));
  void* volatile* table = map_table(first);
  for (int i = 0; i < kEntries; ++i) table[i] = calloc(1, 64);
  drop(memset(malloc(999), 1, 999));
  drop(memset(malloc(999), 1, 999));
  say("step\n");
  for (long turn = 1; poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 10) == 0; ++turn) {
    void* volatile* next =
        spaces ? (void**)(first + (turn % spaces << 24)) : map_table(first + (turn << 24));
    for (int i = 0; i < kEntries; ++i) next[i] = table[i];
    if (spaces) {
      madvise((void*)table, kTableBytes, MADV_DONTNEED);
    } else {
      munmap((void*)table, kTableBytes);
    }
    table = next;
  }
}

int main(int argc, char** argv) {
  step();
  if (MODE("sizes")) lose_each_size();
  if (MODE("aio")) submit_requests();
  if (MODE("new_mappings")) move_table(0);
  if (MODE("emptied_mappings")) move_table(50);
  wipe_stack();
  step();
  return 0;
}
