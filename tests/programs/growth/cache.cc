#include <map>
#include <string>

#include "growth/steps.h"

static auto* const cache = new std::map<int, std::string>;

static __attribute__((noinline)) void remember(int number) {
  for (int i = 0; i < 64; ++i) (*cache)[number * 64 + i].assign(4 * kKiB - 1, 'x');
}

static void step(int number) { remember(number); }
