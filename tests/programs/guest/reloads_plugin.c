// Copies each version of a plugin over one file, loads it, prints its result and unloads it. With
// "step" it waits for input before each load and while the plugin is loaded.
//
// usage: reloads_plugin step|quick FILE VERSION...
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "target.h"

int main(int argc, char** argv) {
  const int steps = strcmp(argv[1], "step") == 0;
  for (int i = 3; i < argc; ++i) {
    if (steps) step();
    const int from = open(argv[i], O_RDONLY);
    const int to = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC, 0700);
    if (sendfile(to, from, NULL, 1 << 30) <= 0) return 80;
    close(from);
    close(to);
    void* plugin = dlopen(argv[2], RTLD_NOW);
    if (steps) step();
    unsigned long (*calculate)(void) = dlsym(plugin, "calculate");
    printf("%lu\n", calculate());
    fflush(stdout);
    dlclose(plugin);
  }
  if (steps) step();
  return 0;
}
