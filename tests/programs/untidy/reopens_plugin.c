// Loads one plugin again and again. It takes a sum from it right after each load, and gives that
// back after a byte of input.
#include <dlfcn.h>

#include "target.h"

static unsigned long (*calculate)(void);
static void (*forget)(unsigned long);

FRAME void use_once(void) {
  forget(calculate());
  keep(NULL);
}

int main(int argc, char** argv) {
  for (int load = 0; load < 10; ++load) {
    void* plugin = dlopen(argv[1], RTLD_NOW);
    calculate = dlsym(plugin, "calculate");
    forget = dlsym(plugin, "forget");
    const unsigned long sum = calculate();
    step();
    forget(sum);
    use_once();
    dlclose(plugin);
    step();
  }
  return 0;
}
