// Copies twenty names into blocks of the right size, and one into a block that is too short.
#include "target.h"

FRAME static char* make_label(size_t size) {
  char* label = malloc(size);  // @made
  __asm__ volatile("" : : : "memory");
  return label;
}

FRAME static void copy_well(const char* name) {
  char* label = make_label(strlen(name) + 1);
  memcpy(label, name, strlen(name) + 1);
  free(label);
}

FRAME static void copy_badly(const char* name) {
  char* label = make_label(strlen(name) - 1);
  memcpy(label, name, strlen(name) + 1);  // @overrun
  free(label);
}

int main(void) {
  step();
  for (int i = 0; i < 20; ++i) {
    copy_well(&"a name that gets shorter each time"[i]);
    if (i == 12) copy_badly("the name of a customer, in full");
  }
  return 0;
}
