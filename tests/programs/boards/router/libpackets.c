// The library of router.c. Each fault is two calls deep in it.
#include "../../target.h"

static void* volatile seen;

FRAME static char* copy_header(size_t size) {
  char* header = malloc(size);  // @allocate
  memset(header, 1, size);
  return header;
}

FRAME static void discard(char* header) {
  free(header);  // @free
  seen = NULL;
}

FRAME void lose_packet(void) {
  seen = copy_header(100);  // @lose
  seen = NULL;
}

FRAME void keep_route(void) { keep(copy_header(52)); }

// Either word size leaves spare bytes behind 17.
FRAME void overrun_name(void) {
  volatile char* name = copy_header(17);  // @overrun
  name[17] = ~name[17];
  name[18] = ~name[18];
  discard((char*)name);
  seen = NULL;
}

FRAME void free_twice(void) {
  char* header = copy_header(40);  // @twice
  discard(header);                 // @first
  discard(header);                 // @second
  seen = NULL;
}

FRAME void use_every_function(void) {
  void* aligned = NULL;
  if (posix_memalign(&aligned, 64, 200) != 0) abort();
  free(aligned);
  free(realloc(calloc(3, 100), 5000));
  free(NULL);
}
