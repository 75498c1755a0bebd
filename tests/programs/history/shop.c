// A workload whose every block is known. Each letter of the argument, and then of the input, is one
// piece of work.
#include "target.h"

static void* volatile orders[4096];
static int order_count;

#ifdef SECOND_BUILD
// Moves every other function, and every line.
static FRAME void warm_cache(void) { keep(malloc(777)); }
#line 500
#endif

static FRAME void take_orders(void) {
  for (int i = 0; i < 10; ++i) orders[order_count++] = malloc(100);
}

static FRAME void ship_orders(void) {
  for (int i = 0; i < 4; ++i) {
    free(orders[--order_count]);
    orders[order_count] = NULL;
  }
}

static FRAME void lose_receipts(void) {
  for (int i = 0; i < 5; ++i) memset(malloc(3000), 0, 3000);
}

static FRAME void print_labels(void) {
  for (int i = 0; i < 7; ++i) free(malloc(40));
}

static FRAME void wipe_stack(void) {
  char stack[8192];
  explicit_bzero(stack, sizeof stack);
}

static FRAME void work(char letter) {
  if (letter == 't') take_orders();
  if (letter == 's') ship_orders();
  if (letter == 'l') lose_receipts();
  if (letter == 'p') print_labels();
  wipe_stack();
  if (letter == '.') say("step\n");
}

int main(int argc, char** argv) {
#ifdef SECOND_BUILD
  warm_cache();
#endif
  char letter;
  for (const char* next = argc > 1 ? argv[1] : ""; *next || read(0, &letter, 1) == 1;) {
    work(*next ? *next++ : letter);
  }
  return 0;
}
