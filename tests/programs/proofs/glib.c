// Loses GLib's arrays. It declares what it uses, so that it needs no headers.
#include "target.h"

void* g_ptr_array_new(void);

FRAME static void lose_arrays(void) {
  for (int i = 0; i < 500; ++i) drop(g_ptr_array_new());
}

int main(void) {
  lose_arrays();
  return 0;
}
