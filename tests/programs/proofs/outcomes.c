// outcomes KIND: earns that outcome between its two steps.
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "target.h"

FRAME static void lose_blocks(size_t size) {
  for (int i = 0; i < 20; ++i) drop(memset(malloc(size), 1, size));
}

FRAME static void lose_excused(void) {
  lose_blocks(100);
  drop(NULL);
}

// glibc does not notice, because its mark in the freed block is wiped.
FRAME static void free_wrongly(void) {
  char* volatile block = malloc(40);
  void (*volatile release)(void*) = free;
  release(block);
  memset(block, 0, 16);
  release(block);
}

FRAME static void overflow(void) {
  char* volatile block = malloc(33);
  block[33] = 1;
  free(block);
}

// No other process may open a file that is under such a lease.
static void map_unreadable(void) {
  const int file = open("/tmp", O_TMPFILE | O_RDWR, 0600);
  if (ftruncate(file, 4096) != 0 || fcntl(file, F_SETLEASE, F_WRLCK) != 0) _exit(1);
  *(char*)mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) = 1;
}

int main(int argc, char** argv) {
  signal(SIGIO, SIG_IGN);
  step();
  keep(malloc(10));
  if (MODE("leak") || MODE("uncertain") || MODE("unreadable")) lose_blocks(100);
  if (MODE("empty_leak")) lose_blocks(0);
  if (MODE("suppressed")) lose_excused();
  if (MODE("double_free")) free_wrongly();
  if (MODE("overflow")) overflow();
  if (MODE("unreadable")) map_unreadable();
  if (MODE("uncertain")) syscall(SYS_io_setup, 1, &(aio_context_t){0});
  if (MODE("unjudged")) {
    memset(mmap(NULL, 50 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
           50 << 20);
  }
  step();
  return 0;
}
