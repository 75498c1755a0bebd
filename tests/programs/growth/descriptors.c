#include <fcntl.h>

#include "growth/steps.h"

static void step(int number) {
  for (int i = 0; i < 3; ++i) open("/dev/null", O_RDONLY);
}
