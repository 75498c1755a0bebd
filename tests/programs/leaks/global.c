// Only a global points to a table, and only the table to an entry.
#include "leaks/case.h"

struct {
  long unrelated;
  void** table;
} g_cache;

static NOINLINE void* make_entry(void) {
  void* entry = calloc(1, 102);
  keep(entry);
  return entry;
}

static void run(void) {
  g_cache.table = calloc(1, 101);
  g_cache.table[3] = make_entry();
}
