// Closes descriptors that are not open, in the ways that correct programs do.
#include <fcntl.h>
#include <unistd.h>

int main(void) {
  close(open("/dev/null", O_RDONLY));
  for (int fd = 3; fd < 256; ++fd) close(fd);
  for (int fd = 255; fd >= 3; --fd) close(fd);
  close(-1);
  close(-1);
  return 0;
}
