// A frame that is both over-aligned and of variable size, whose address gcc keeps in memory.
#include <stdlib.h>

__attribute__((noinline)) void* realigned(int size) {
  _Alignas(64) char aligned[64];
  char variable[size];
  __asm__ volatile("" : : "r"(aligned), "r"(variable) : "memory");
  return malloc(size);
}

int main(int argc, char** argv) { return realigned(argc + 40) == NULL; }
