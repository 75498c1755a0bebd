// Maps the file that it is given, and holds a write lease on it. SIGIO would end it.
#include <fcntl.h>
#include <sys/mman.h>

#include "target.h"

int main(int argc, char** argv) {
  const int file = argc == 2 ? open(argv[1], O_RDWR | O_CREAT, 0600) : -1;
  if (ftruncate(file, 4096) != 0 || fcntl(file, F_SETLEASE, F_WRLCK) != 0) return 2;
  void** page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) return 2;
  step();
  *page = malloc(77);
  step();
  return fcntl(file, F_GETLEASE) == F_WRLCK ? 0 : 1;
}
