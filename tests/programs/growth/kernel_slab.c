// Messages that nobody reads. The kernel keeps them in its slab until the program ends.
#include <sys/socket.h>

#include "growth/steps.h"

static void step(int number) {
  static const char message[3 * kKiB];
  int ends[2];
  const int room = 16 * kMiB;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 ||
      setsockopt(ends[0], SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room) != 0) {
    abort();
  }
  for (int i = 0; i < 2048; ++i) {
    if (send(ends[0], message, sizeof message, MSG_DONTWAIT) < 0) abort();
  }
}
