// Only a pointer with a tag leads to each block: in its top 16 bits, and in its lowest.
#include "leaks/case.h"

uint64_t g_high;
uint64_t g_low;

static void run(void) {
  g_high = (uint64_t)calloc(1, 191) | (uint64_t)0xbeef << 48;
  g_low = (uint64_t)calloc(1, 192) | 1;
}
