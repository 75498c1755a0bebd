// A quiet daemon. It takes the name in argv[1], and does what each line of input says:
// l loses blocks, o loses them at another site, g grows, s hides a secret, d frees a block twice.
#define OWN_MAIN
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "leaks/case.h"

static void* volatile hoard[1000];
static int hoarded;
static char global_copy[64];

static NOINLINE void lose_order(void) {
  keep(calloc(1, 100));  // @order
}

static NOINLINE void lose_invoice(void) { keep(calloc(1, 300)); }

static NOINLINE void hoard_page(void) {
  hoard[hoarded++] = memset(malloc(100000), 1, 100000);  // @hoard
}

static NOINLINE void free_twice(void) {
  void* volatile block = malloc(72);
  free(block);
  free(block);  // @again
  keep(NULL);
}

// In each kind of memory that a scan reads.
static NOINLINE void hide_secret(const char* secret) {
  strcpy(global_copy, secret);
  keep(global_copy);
  hoard[hoarded++] = strdup(secret);
  keep(strdup(secret));
  free(strcpy(calloc(1, 200), secret));
  keep(
      strcpy(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), secret));
}

int main(int argc, char** argv) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  prctl(PR_SET_NAME, argv[1]);
  say("step\n");
  for (char order; read(STDIN_FILENO, &order, 1) == 1 && await_line(); say("step\n")) {
    for (int i = 0; order == 'l' && i < 10; ++i) lose_order();
    if (order == 'o') lose_invoice();
    if (order == 'g') hoard_page();
    if (order == 'd') free_twice();
    if (order == 's') hide_secret(argv[2]);
    scrub();
  }
  return 0;
}
