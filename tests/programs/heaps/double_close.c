#include <fcntl.h>
#include <unistd.h>

__attribute__((noipa)) static int open_log(void) { return open("/dev/null", O_WRONLY) + 1; }
__attribute__((noipa)) static int finish_log(int log) { return close(log - 1) == 0; }
__attribute__((noipa)) static int cancel_log(int log) { return close(log - 1) != 0; }

int main(void) {
  const int log = open_log();
  return !(finish_log(log) && cancel_log(log));
}
