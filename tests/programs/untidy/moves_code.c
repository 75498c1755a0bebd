// Puts a copy of its code in the place of the original, as programs do to get it on huge pages.
// Then it frees a block that it made before, loses one, and says "ok".
//
// usage: moves_code WORD...
//   shared     The copy is a read-only mapping of shared memory.
//   libc       It is the C library's code that moves.
//   late       It makes so many system calls first that `run` no longer watches them.
//   unseen     The copy is written into a mapping that is executable already.
//   fork       A child that is forked after the move makes the first call.
//   threads    So do eight threads at once.
//   step       It waits for input before and after the move.
//   after=MS   It sleeps before the move.
//   never      It does not move anything.
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "target.h"

static char** words;
static char* start;
static size_t size;

static const char* word(const char* wanted) {
  for (char** each = words; *each != NULL; ++each) {
    if (strncmp(*each, wanted, strlen(wanted)) == 0) return *each + strlen(wanted);
  }
  return NULL;
}

static int find_code(struct dl_phdr_info* file, size_t unused, void* name) {
  if (strstr(file->dlpi_name, name) == NULL) return 0;
  for (int i = 0; i < file->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &file->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
    const size_t address = file->dlpi_addr + segment->p_vaddr;
    start = (char*)(address & -4096);
    size = (address % 4096 + segment->p_memsz + 4095) & -4096;
  }
  return 1;
}

static void move_code(void) {
  dl_iterate_phdr(find_code, word("libc") ? "libc.so" : "");
  if (word("shared")) {
    const int file = memfd_create("code", 0);
    if (write(file, start, size) != (ssize_t)size) _exit(80);
    if (mmap(start, size, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, file, 0) != start)
      _exit(81);
    return;
  }
  const int access = PROT_READ | PROT_WRITE | (word("unseen") ? PROT_EXEC : 0);
  char* copy = mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, start, size);
  if (!word("unseen")) mprotect(copy, size, PROT_READ | PROT_EXEC);
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start) _exit(82);
}

static pthread_barrier_t together;

static void* allocate(void* unused) {
  if (word("threads")) pthread_barrier_wait(&together);
  for (int i = 0; i < 100; ++i) free(realloc(calloc(1, 40 + i), 400));
  return NULL;
}

FRAME void lose_after_move(void) {
  for (volatile int i = 0; i < 10; i = i + 1) memset(malloc(321), 0, 321);
}

int main(int argc, char** argv) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  words = argv + 1;
  void* early = malloc(555);
  pthread_t threads[8];
  pthread_barrier_init(&together, NULL, 9);
  for (int i = 0; word("threads") && i < 8; ++i) pthread_create(&threads[i], NULL, allocate, NULL);
  for (int i = 0; word("late") && i < 2000; ++i) syscall(SYS_getppid);
  if (word("after=")) usleep(1000 * atoi(word("after=")));
  if (word("step")) step();
  if (!word("never")) move_code();
  if (word("step")) step();

  int status = 0;
  if (word("fork")) {
    if (fork() == 0) _exit(allocate(NULL) != NULL);
    wait(&status);
  }
  allocate(NULL);
  for (int i = 0; word("threads") && i < 8; ++i) pthread_join(threads[i], NULL);
  free(early);
  lose_after_move();
  if (status == 0) say("ok\n");
  if (word("step")) step();
  return 0;
}
