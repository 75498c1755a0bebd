// Keeps one block from an inlined C++ function, then waits for its input to end.
#include <cstdio>
#include <cstdlib>

namespace billing {

void* invoice;

__attribute__((always_inline)) inline void DraftInvoice(int lines) {
  invoice = malloc(lines);  // @draft
}

template <typename Amount>
__attribute__((noinline)) void CloseMonth(Amount lines) {
  DraftInvoice(lines);  // @close
}

}  // namespace billing

int main() {
  puts("ready");
  fflush(stdout);
  getchar();
  billing::CloseMonth(321L);  // @main
  puts("done");
  fflush(stdout);
  while (getchar() != EOF) continue;
}
