#include "service/service_history.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "gmock/gmock.h"
#include "service/view_data.h"
#include "store/history_reader.h"
#include "tests/support/paths.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class HistoryOfService : public testing::Test {
 protected:
  absl::StatusOr<ServiceHistory> Open(Readers readers = {}) {
    return ServiceHistory::Open({path_, 1 << 20, readers, [this](const std::string& message) {
                                   messages_.push_back(message);
                                 }});
  }
  // The bytes of a good history with one snapshot.
  std::string Write() {
    Open()->Append(SnapshotOf({ProcessOf({})}), false).value();
    return ReadFile(path_).value();
  }
  std::vector<std::string> SetAside() const {
    std::vector<std::string> contents;
    for (const auto& file : std::filesystem::directory_iterator(scratch_ / "lib")) {
      if (file.path().string().starts_with(path_ + "."))
        contents.push_back(ReadFile(file.path()).value());
    }
    return contents;
  }
  struct stat File() const {
    struct stat file {};
    stat(path_.c_str(), &file);
    return file;
  }

  TempDir scratch_;
  std::string path_ = scratch_ / "lib/history.mlbpf";
  std::vector<std::string> messages_;
};

TEST_F(HistoryOfService, IsPrivateOrItsGroupsWhateverTheUmaskAndItsEarlierMode) {
  const mode_t mask = umask(0);
  Write();
  umask(mask);
  EXPECT_EQ(File().st_mode & 0777, 0600);
  chmod(path_.c_str(), 0666);
  ASSERT_TRUE(Open(getegid()).ok());
  EXPECT_EQ(File().st_mode & 0777, 0640);
}

TEST_F(HistoryOfService, GoesOnWithAGoodOne) {
  Write();
  EXPECT_EQ(Open()->Append(SnapshotOf({}), false)->number, 2);
  EXPECT_THAT(SetAside(), IsEmpty());
}

TEST_F(HistoryOfService, KeepsEveryDamagedOneByteForByte) {
  const std::string good = Write();
  const std::vector<std::string> damaged = {
      good.substr(0, good.size() / 2), good.substr(0, 3), "garbage" + good.substr(7),
      good.substr(0, 4096) + std::string(good.size() - 4096, 'x')};
  for (const std::string& bytes : damaged) {
    ASSERT_TRUE(WriteFile(path_, bytes).ok());
    EXPECT_EQ(Open().value().Append(SnapshotOf({}), false).value().number, 1);
  }
  EXPECT_THAT(SetAside(), testing::UnorderedElementsAreArray(damaged));
  EXPECT_EQ(messages_.size(), damaged.size());
  EXPECT_THAT(messages_, testing::Each(HasSubstr("It is kept as " + path_ + ".damaged-")));
}

TEST_F(HistoryOfService, SavesTheSnapshotThatMeetsDamageOrADeletedFile) {
  const std::string good = Write();
  ServiceHistory history = Open().value();
  const std::string damaged(good.size(), 'x');
  ASSERT_TRUE(WriteFile(path_, damaged).ok());
  EXPECT_TRUE(history.Append(SnapshotOf({}), false).ok());
  EXPECT_THAT(SetAside(), ElementsAre(damaged));
  unlink(path_.c_str());
  EXPECT_TRUE(history.Append(SnapshotOf({}), false).ok());
  EXPECT_EQ(HistoryReader::Open(path_).value().List()->size(), 1);
}

TEST_F(HistoryOfService, GoesOnWithAFileThatHasTakenItsPlace) {
  const std::string backup = Write();
  ServiceHistory history = Open().value();
  for (const auto& [replacement, next] : {std::pair(backup, 2), {"", 1}}) {
    std::filesystem::rename(path_, scratch_ / "rotated");
    ASSERT_TRUE(WriteFile(path_, replacement).ok());
    EXPECT_EQ(history.Append(SnapshotOf({}), false).value().number, next);
  }
}

TEST_F(HistoryOfService, IsNotKeptOpenByTheWebView) {
  Write();
  const ViewAnswerer view = ViewOfHistory([this] { return path_; }, /*is_service=*/true);
  ASSERT_TRUE(view("machine", {}).ok());
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    EXPECT_NE(std::filesystem::read_symlink(descriptor), path_);
  }
}

TEST_F(HistoryOfService, LeavesANewerFormatAndAnotherKindOfFileAlone) {
  std::string newer = Write();
  newer[63] = 99;  // SQLite's user version.
  const auto expect_refused = [&](const std::string& bytes, const char* reason) {
    ASSERT_TRUE(WriteFile(path_, bytes).ok());
    chmod(path_.c_str(), 0644);
    EXPECT_THAT(std::string(Open().status().message()), HasSubstr(reason));
    EXPECT_EQ(ReadFile(path_).value(), bytes);
    EXPECT_EQ(File().st_mode & 0777, 0644);
  };
  expect_refused(newer, "newer format 99");
  path_ = scratch_ / "notes.txt";
  expect_refused("Buy milk.\n", "not an mlbpf history");
  EXPECT_THAT(messages_, IsEmpty());
}

}  // namespace
}  // namespace mlbpf::test
