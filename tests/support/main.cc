#include <cstdlib>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

// cpp-httplib is not built with TSan, which therefore misses the guard of its static set of
// methods when it sees them compared.
extern "C" const char* __tsan_default_suppressions() { return "race_top:memcmp\n"; }

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
  if (std::getenv("MLBPF_NO_SKIPS") && testing::UnitTest::GetInstance()->skipped_test_count() > 0) {
    return EXIT_FAILURE;
  }
  return status;
}
