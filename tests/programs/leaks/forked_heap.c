// Fills as many MiB as its argument says, and forks. The child, which shares those pages, prints
// its pid; after a line of input it loses a block.
#define OWN_MAIN
#include <sys/prctl.h>
#include <sys/wait.h>

#include "leaks/case.h"

enum { kBlocks = 4096, kSize = 1 << 20 };

void* g_blocks[kBlocks];

int main(int argc, char** argv) {
  if (argc < 2 || atoi(argv[1]) > kBlocks) return 2;
  for (int i = 0; i < atoi(argv[1]); ++i) g_blocks[i] = memset(malloc(kSize), 1, kSize);
  if (fork() != 0) return wait(NULL) < 0;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dprintf(STDOUT_FILENO, "%d ready\n", getpid());
  await_line();
  lose_control();
  waits = 1;
  finish();
}
