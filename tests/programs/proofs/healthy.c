// healthy HOW [step]: correct code that holds its blocks in an unusual way, or frees them in one.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <wchar.h>

#include "target.h"

struct __attribute__((packed)) record {
  char kind;
  struct record* next;
};

static struct record g_first;
static void** volatile g_tables[32];
static volatile int g_table_count;

static char* map_pages(int count, int protection) {
  return mmap(NULL, count * 4096L, protection | PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
              -1, 0);
}

FRAME static void hold_in_packed_list(void) {
  for (int i = 0; i < 50; ++i) {
    struct record* record = malloc(sizeof *record);
    *record = g_first;
    g_first.next = record;
  }
  keep(&g_first);
}

// The scan reads such a mapping in several pieces.
FRAME static void hold_across_pages(void) {
  char* pages = map_pages(200, 0);
  for (int page = 1; page < 200; ++page) {
    void* block = malloc(40);
    memcpy(pages + page * 4096L - 1 - page % 7, &block, sizeof block);
  }
}

// As a compiler for x86-64 and one for arm64 would. The large block is mapped near the code.
FRAME static void hold_in_code(void) {
  char* code = map_pages(1, PROT_EXEC);
  const uintptr_t immediate = (uintptr_t)malloc(40);
  memcpy(code + 16, "\x49\xba", 2);
  memcpy(code + 18, &immediate, 8);
  const int32_t distance = (char*)malloc(1 << 20) - (code + 39);
  memcpy(code + 32, "\x48\x8d\x05", 3);
  memcpy(code + 35, &distance, 4);
  const uint64_t parts = (uintptr_t)malloc(40);
  const uint32_t moves[] = {0xd2800000 | (parts & 0xffff) << 5,
                            0xf2a00000 | (parts >> 16 & 0xffff) << 5,
                            0xf2c00000 | (parts >> 32 & 0xffff) << 5};
  memcpy(code + 64, moves, sizeof moves);
}

static void* release(void* block) {
  free(block);
  return NULL;
}

FRAME static void free_first_in_threads(void) {
  for (int i = 0; i < 3; ++i) {
    pthread_t thread;
    pthread_create(&thread, NULL, release, malloc(40));
    pthread_join(thread, NULL);
  }
}

static void map_table(int signal) {
  if (g_table_count < 32) g_tables[g_table_count++] = (void**)map_pages(1, 0);
}

FRAME static void map_in_handler(void) {
  signal(SIGALRM, map_table);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
  while (g_table_count < 32) free(malloc(40));
  for (int i = 0; i < 32; ++i) *g_tables[i] = malloc(100);
}

FRAME static void copy_strings(void) {
  free(strdup("text"));
  free(strndup("text", 3));
  free(wcsdup(L"text"));
  free(realpath(".", NULL));
  char path[4096];
  drop(realpath(".", path));
}

// Only a register or a slot of this frame holds the block while the process ends.
FRAME static void hold_during_exit(void (*end)(int)) {
  void* block = malloc(40);
  end(0);
  free(block);
}

static void end_from_handler(void) { hold_during_exit(_exit); }

int main(int argc, char** argv) {
  if (argc > 2) step();
  if (MODE("dlopen")) return dlopen("libm.so.6", RTLD_NOW) == NULL;
  if (MODE("packed")) hold_in_packed_list();
  if (MODE("across_pages")) hold_across_pages();
  if (MODE("code")) hold_in_code();
  if (MODE("first_free")) free_first_in_threads();
  if (MODE("handler")) map_in_handler();
  if (MODE("strings")) copy_strings();
  void (*volatile end)(int) = exit;
  if (MODE("held_at_exit")) hold_during_exit(end);
  if (MODE("held_by_handler")) atexit(end_from_handler);
  if (argc > 2) step();
  return 0;
}
