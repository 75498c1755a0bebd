// mimalloc_calls heaps|NAME...: uses the mimalloc that is preloaded. With names, it gets a block
// from each such function and frees it, and then keeps one of 48 bytes from each.
#include <dlfcn.h>

#include "target.h"

typedef void* (*function)(long, long, long, long, long, long);

static void* call(const char* name, long a, long b, long c, long d, long e) {
  const function found = (function)dlsym(RTLD_DEFAULT, name);
  return found == NULL ? NULL : found(a, b, c, d, e, 0);
}

static void* call_on(const char* name, void* heap, long size) {
  return call(name, (long)heap, size, 0, 0, 0);
}

static int has(const char* name, const char* part) { return strstr(name, part) != NULL; }

// The arguments follow from the name.
FRAME static void* allocate_by(const char* name, void* heap) {
  static const char text[48] = "forty-seven characters, and the zero after them";
  long arguments[7] = {0};
  long* next = arguments;
  if (has(name, "_heap_")) *next++ = (long)heap;
  if (has(name, "_theap_")) *next++ = (long)call_on("mi_heap_theap", heap, 0);
  if (has(name, "dup")) {
    *next++ = (long)text;
    *next++ = 100;
  } else if (has(name, "memalign") || has(name, "aligned_alloc")) {
    *next++ = 16;
    *next++ = 48;
  } else {
    if (has(name, "realloc") || has(name, "recalloc") || has(name, "rezalloc")) {
      *next++ = (long)call("mi_malloc", 8, 0, 0, 0, 0);
    }
    const char* end = name + strlen(name) - 1;
    const int counts = has(name, "calloc") || has(name, "array") || *end == 'n';
    if (counts) *next++ = 3;
    *next++ = counts ? 16 : 48;
    if (has(name, "aligned")) *next++ = 16;
  }
  void* block = call(name, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]);
  drop(block);
  return block;
}

FRAME static void fill(void* heap, long size) {
  for (int i = 0; i < 100; ++i) drop(memset(call_on("mi_heap_malloc", heap, size), 1, size));
}

FRAME static void fill_by_default(void* heap) {
  void* own = call_on("mi_heap_theap", heap, 0);
  const char* set_default = own == NULL ? "mi_heap_set_default" : "mi_theap_set_default";
  void* before = call_on(set_default, own == NULL ? heap : own, 0);
  for (int i = 0; i < 100; ++i) drop(memset(malloc(300), 1, 300));
  call_on(set_default, before, 0);
}

FRAME static void destroy_heaps(void) {
  for (int round = 0; round < 5; ++round) {
    void* heap = call_on("mi_heap_new", NULL, 0);
    fill(heap, 100 + 200 * round);
    fill_by_default(heap);
    call_on("mi_heap_destroy", heap, 0);
  }
}

// Its blocks outlive it, and so are lost.
FRAME static void delete_heap(void) {
  void* heap = call_on("mi_heap_new", NULL, 0);
  fill(heap, 2000);
  call_on("mi_heap_delete", heap, 0);
  drop(NULL);
}

int main(int argc, char** argv) {
  if (MODE("heaps")) {
    destroy_heaps();
    delete_heap();
    destroy_heaps();
    return 0;
  }
  void* heap = call_on("mi_heap_new", NULL, 0);
  for (int i = 1; i < argc; ++i) {
    free(allocate_by(argv[i], heap));
    keep(allocate_by(argv[i], heap));
  }
  return 0;
}
