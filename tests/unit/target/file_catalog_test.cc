#include "target/file_catalog.h"

#include <atomic>
#include <latch>

#include "gtest/gtest.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "tests/support/child.h"

namespace mlbpf {
namespace {

TEST(FileCatalog, AFileThatHangsIsOpenedOnlyOnceAndHoldsUpNoOther) {
  std::latch answers(1);
  std::atomic<int> attempts = 0;
  const auto open = [] { return OpenFile("/bin/true", O_RDONLY); };
  const auto hang = [&] {
    ++attempts;
    answers.wait();
    return open();
  };
  LocalElfReader reader;
  FileCatalog files(reader, {});
  files.ReadInBackground(absl::Milliseconds(200));
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(absl::IsUnavailable(files.Open("remote", hang).status()));
  test::Await("the other file", [&] { return files.Open("local", open).ok(); });
  EXPECT_EQ(attempts, 1);
  answers.count_down();
  test::Await("the file that hung", [&] { return files.Open("remote", hang).ok(); });
}

}  // namespace
}  // namespace mlbpf
