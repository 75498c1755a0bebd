// A service that loses a block five times a second, beside a healthy one of the same size.
#include <stdbool.h>

#include "target.h"

static void* volatile last;

FRAME static void forget_invoice(void) {
  last = malloc(4000);  // @leak
  memset(last, 1, 4000);
  last = NULL;
}

FRAME static void replace_cache(void) {
  static void* volatile cache;
  free(cache);
  cache = malloc(4000);
}

int main(void) {
  while (true) {
    forget_invoice();
    replace_cache();
    usleep(200000);
  }
}
