#include "allocators/c_sites.h"

int main(void) {
  exercise_c_sites();
  scrub_stack();
  return 0;
}
