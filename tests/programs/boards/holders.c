// Starts 30 processes. At the first line of input they make 50,000 blocks and keep them, and from
// then on each replaces one now and then.
#include <poll.h>

#include "target.h"

enum { kProcesses = 30, kBlocksEach = 1667 };

static void* blocks[kBlocksEach];

FRAME static void hold(int index) {
  free(blocks[index]);
  blocks[index] = malloc(32 + index % 64);
  __asm__ volatile("");
}

int main(void) {
  int go[2];
  if (pipe(go) != 0) return 1;
  for (int i = 0; i < kProcesses; ++i) {
    if (fork() != 0) continue;
    close(go[1]);
    poll(&(struct pollfd){go[0], POLLIN}, 1, -1);
    for (int index = 0; index < kBlocksEach; ++index) hold(index);
    say("holding\n");
    for (int index = 0; !poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 200); ++index) {
      hold(index % kBlocksEach);
    }
    return 0;
  }
  step();
  close(go[1]);
  step();
  return 0;
}
