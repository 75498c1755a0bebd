// Resources of several shapes. The argument picks what is done with them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "heaps/visible.h"

// A pool carved from one malloc block, so that its first lease has that block's address.
char* pool;
static size_t used;

API void* lease_take(const char* who, size_t weight) {
  if (weight > 1000) return NULL;
  if (!pool) pool = malloc(4096);
  used += weight;
  return pool + used - weight;
}
API void lease_return(void* lease) {}
API void lease_return_to(const char* who, void* lease) { KEEP(lease_return(lease)); }
API void* lease_take_small(const char* who, size_t weight) {
  return weight > 10 ? NULL : (char*)lease_take(who, weight + 1);
}
API void* lease_take_checked(const char* who, size_t weight) {
  void* lease = lease_take(who, weight);
  if (!lease) abort();
  return lease;
}
API void lease_drop(void* lease) { KEEP(lease_return(lease)); }
API void* lease_grow(void* lease, size_t weight) {
  void* larger = lease_take("", weight);
  if (larger) lease_return(lease);
  return larger;
}

// Slots are ints from 0. The upper half of a register that holds one is garbage.
static int slots;
API long long slot_open(int fail) { return 0x7700000000LL | (unsigned)(fail ? -1 : slots++); }
API void slot_close(int slot) {}
API int slot_create(int fail, int* slot) { return fail ? -1 : (*slot = slots++, 0); }

API void take_heavy(void) {
  for (int i = 0; i < 4; ++i) KEEP(lease_take("heavy", 100));
}
API void take_light(void) {
  for (int i = 0; i < 30; ++i) KEEP(lease_take("light", 3));
}
API void take_and_return(void) {
  for (int i = 0; i < 5; ++i) KEEP(lease_return_to("tidy", lease_take("tidy", 200)));
  KEEP(lease_take("refused", 5000));
}
API void use_returned_slots(void) {
  KEEP(slot_close((int)slot_open(0)));
  KEEP(slot_open(0));
  KEEP(slot_open(1));
}
API void use_stored_slots(void) {
  int slot = 0;
  KEEP(slot_create(1, &slot));
  KEEP(slot_create(0, &slot));
  KEEP(slot_close(slot));
  KEEP(slot_create(0, &slot));
}
API void use_wrappers(void) {
  KEEP(lease_drop(lease_take_checked("", 11)));
  KEEP(lease_drop(lease_take_small("", 2)));
  KEEP(lease_take_small("", 7));
}
API void grow(void) {
  void* lease = lease_grow(lease_take("", 10), 50);
  KEEP(lease_grow(lease, 5000));
}
API void return_stranger(void) { KEEP(lease_return(&used)); }
API void return_again(void* lease) { KEEP(lease_return(lease)); }
API void return_twice(void) {
  void* lease = lease_take("", 8);
  KEEP(lease_return(lease));
  KEEP(return_again(lease));
}

int main(int argc, char** argv) {
  if (!strcmp(argv[1], "weights")) take_heavy(), take_light(), take_and_return();
  if (!strcmp(argv[1], "returned_slots")) use_returned_slots();
  if (!strcmp(argv[1], "stored_slots")) use_stored_slots();
  if (!strcmp(argv[1], "wrappers")) use_wrappers();
  if (!strcmp(argv[1], "grow")) grow();
  if (!strcmp(argv[1], "wrong")) return_stranger(), return_twice();
  puts("done");
  fflush(stdout);
  return getchar() != EOF;
}
