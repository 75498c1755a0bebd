// Runs a command in a process group of its own, as a shell does.
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc > 1 && setpgid(0, 0) == 0) execv(argv[1], argv + 1);
  return 127;
}
