#include "growth/steps.h"

static void step(int number) {
  for (int i = 0; i < 512; ++i) filled(256);
}
