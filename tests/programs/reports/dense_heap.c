// Tiny blocks with no holes between them.
#include <stdlib.h>

enum { kBlocks = 100000 };
void* blocks[kBlocks];

int main(void) {
  for (int i = 0; i < kBlocks; i++) blocks[i] = malloc(1 + i % 8);
}
