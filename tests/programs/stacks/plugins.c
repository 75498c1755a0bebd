// Loads, calls and unloads the libraries in argv, in turn. Fails unless they shared an address.
#include <dlfcn.h>

#include "target.h"

FRAME void* call_plugin(const char* path, int pause) {
  void* library = dlopen(path, RTLD_NOW);
  void (*enter)(void) = dlsym(library, "enter");
  enter();
  usleep(pause);
  dlclose(library);
  return enter;
}

int main(int argc, char** argv) {
  step();
  void* first = NULL;
  for (int i = 1; i < argc; ++i) {
    // Pauses of many lengths have an unload meet each step of a tracer's work.
    void* address = call_plugin(argv[i], i * 37 % 500);
    if (i == 1) first = address;
    if (address != first) return 1;
  }
  return 0;
}
