#include "symbolizer/names/answer_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "gtest/gtest.h"
#include "tests/support/paths.h"

namespace mlbpf {
namespace {

TEST(AnswerCache, AnswersOnlyTheSameQuestionAndNeverWithDamage) {
  const test::TempDir folder;
  AnswerCache(folder.path()).Put("9f2c", "question", "answer");
  const AnswerCache cache(folder.path());
  EXPECT_EQ(cache.Get("9f2c", "question"), "answer");
  EXPECT_EQ(cache.Get("9f2d", "question"), std::nullopt);
  EXPECT_EQ(cache.Get("9f2c", "another"), std::nullopt);

  const std::string path = std::filesystem::directory_iterator(folder.path())->path();
  const std::string whole = ReadFile(path).value();
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    for (const std::string& bytes : {changed, whole.substr(0, at)}) {
      ASSERT_TRUE(WriteFile(path, bytes).ok());
      EXPECT_EQ(cache.Get("9f2c", "question"), std::nullopt);
    }
  }
}

TEST(AnswerCache, IsNotUsedWhereAnotherUserCouldWrite) {
  const test::TempDir folder;
  AnswerCache(folder.path()).Put("9f2c", "question", "answer");
  ASSERT_EQ(chmod(folder.path().c_str(), 0770), 0);
  EXPECT_EQ(AnswerCache(folder.path()).Get("9f2c", "question"), std::nullopt);
  ASSERT_EQ(chmod(folder.path().c_str(), 0700), 0);
  EXPECT_EQ(AnswerCache(folder.path()).Get("9f2c", "question"), "answer");
  ASSERT_EQ(chown(folder.path().c_str(), 1234, 1234), 0);
  EXPECT_EQ(AnswerCache(folder.path()).Get("9f2c", "question"), std::nullopt);
}

TEST(AnswerCache, StaysWithinItsCapacityAndRemovesOnlyItsOwnFiles) {
  const test::TempDir folder;
  ASSERT_TRUE(WriteFile(folder / "notes", "").ok());
  AnswerCache cache(folder.path(), 10'000);
  for (int i = 0; i < 100; ++i) cache.Put("9f2c", std::to_string(i), std::string(900, 'x'));
  uintmax_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    bytes += entry.file_size();
  }
  EXPECT_LE(bytes, 10'000);
  EXPECT_TRUE(cache.Get("9f2c", "99"));
  EXPECT_TRUE(std::filesystem::exists(folder / "notes"));
}

}  // namespace
}  // namespace mlbpf
