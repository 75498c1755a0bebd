#include <cstdlib>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  unsetenv("DEBUGINFOD_URLS");
  const int status = RUN_ALL_TESTS();
  if (std::getenv("MLBPF_NO_SKIPS") && testing::UnitTest::GetInstance()->skipped_test_count() > 0) {
    return EXIT_FAILURE;
  }
  return status;
}
