// Loses 100 blocks by new, and 50 by malloc. It frees as many.
#include <new>

#include "target.h"

FRAME static void LoseByNew() {
  for (int i = 0; i < 100; ++i) {
    drop(memset(new char[4000], 1, 4000));
    int* volatile number = new int;
    delete number;
    int* volatile numbers = new (std::nothrow) int[3];
    delete[] numbers;
  }
}

FRAME static void LoseByMalloc() {
  for (int i = 0; i < 50; ++i) {
    drop(memset(malloc(3000), 1, 3000));
    free(strdup("text"));
  }
}

int main() {
  LoseByNew();
  LoseByMalloc();
}
