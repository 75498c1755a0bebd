// Opens and closes descriptors at random, prints its pid, and waits for the end of its input.
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "heaps/seeded.h"

enum { kMaxHeld = 60 };

static __thread int held[kMaxHeld], count;

static int hold(int fd) { return fd < 0 ? fd : (held[count++] = fd); }

static void accept_one(int listener) {
  struct sockaddr_un address;
  socklen_t size = sizeof address;
  getsockname(listener, (struct sockaddr*)&address, &size);
  if (connect(hold(socket(AF_UNIX, SOCK_STREAM, 0)), (struct sockaddr*)&address, size)) abort();
  hold(below(2) ? accept(listener, NULL, NULL) : accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}

static void open_any(int listener) {
  const int old = count ? held[below(count)] : listener;
  int ends[2];
  switch (below(7)) {
    case 0:
      hold(open(below(4) ? "/dev/null" : "/dev/null/missing", O_RDONLY));
      break;
    case 1:
      hold(dup(below(4) ? old : -1));
      break;
    case 2:
      hold(fcntl(old, F_DUPFD, below(100)));
      break;
    case 3:
      if (count) dup2(old, held[below(count)]);
      break;
    case 4:
      if ((below(2) ? pipe(ends) : socketpair(AF_UNIX, SOCK_DGRAM, 0, ends)) != 0) abort();
      hold(ends[0]);
      hold(ends[1]);
      break;
    case 5:
      fcntl(old, F_GETFL);
      break;
    default:
      accept_one(listener);
  }
}

static void* work(void* first_seed) {
  seed = (uintptr_t)first_seed;
  // Bound without a name, a socket gets an unused one.
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  const struct sockaddr unnamed = {AF_UNIX};
  if (bind(listener, &unnamed, sizeof unnamed.sa_family) || listen(listener, 1)) abort();
  for (int step = 0; step < kSteps; ++step) {
    if (count > kMaxHeld - 2 || (count > 0 && below(5) < 2)) {
      int* victim = &held[below(count)];
      close(*victim);
      *victim = held[--count];
    } else {
      open_any(listener);
    }
  }
  return NULL;
}

int main(int argc, char** argv) {
  run_seeded(argv, work);
  printf("%d is done\n", getpid());
  fflush(stdout);
  return getchar() != EOF;
}
