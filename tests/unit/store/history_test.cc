#include <filesystem>
#include <random>

#include "absl/time/clock.h"
#include "codec/packing.h"
#include "gmock/gmock.h"
#include "report/json.h"
#include "store/history_file.h"
#include "store/history_reader.h"
#include "store/history_writer.h"
#include "store/when.h"
#include "tests/support/paths.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

using testing::HasSubstr;

std::string Everything(const Snapshot& snapshot) {
  return RenderJson(snapshot, {.show_allocs = true});
}

class History : public testing::Test {
 protected:
  HistoryWriter Writer(std::optional<int64_t> keep = {}) {
    return HistoryWriter::Open(path_, keep).value();
  }
  absl::StatusOr<Snapshot> Load(int64_t number) {
    ASSIGN_OR_RETURN(HistoryReader reader, HistoryReader::Open(path_));
    return reader.Load(number, /*with_blocks=*/true);
  }
  int64_t Rows(const std::string& table) {
    return Database::Open(path_)->Integer("SELECT count(*) FROM " + table).value();
  }
  void AppendToBody(const std::string& bytes) {
    Database database = Database::Open(path_).value();
    std::string body;
    ASSERT_TRUE(database
                    .Run("SELECT body FROM contents", {},
                         [&](Row row) {
                           body = Decompress(row.Bytes(0)).value();
                           return absl::OkStatus();
                         })
                    .ok());
    ASSERT_TRUE(database.Run("UPDATE contents SET body = ?", {Blob{Compress(body + bytes)}}).ok());
  }

  TempDir scratch_;
  const std::string path_ = scratch_ / "h.mlbpf";
};

TEST_F(History, AnExtractHoldsOneWholeSnapshotAndNoOtherStack) {
  HistoryWriter writer = Writer();
  const Site other = SiteOf(StackOf({{"of_another_snapshot"}}), {1, 8});
  ASSERT_TRUE(writer.Append(SnapshotOf({ProcessOf({other})}), false).ok());
  ASSERT_TRUE(writer.Append(FullSnapshot(), false).ok());
  HistoryReader reader = HistoryReader::Open(path_).value();
  const std::string bytes = reader.Extract(2, /*with_blocks=*/true).value();
  HistoryReader extract = HistoryReader::OpenExtract(bytes).value();
  EXPECT_EQ(extract.List()->size(), 1);
  EXPECT_EQ(Everything(extract.Load(2, true).value()), Everything(Load(2).value()));
  EXPECT_EQ(bytes.find("of_another_snapshot"), std::string::npos);
  EXPECT_THAT(reader.Extract(1, false).value(), HasSubstr("of_another_snapshot"));
  EXPECT_FALSE(
      HistoryReader::OpenExtract(reader.Extract(2, false).value())->List()->at(0).has_blocks);
  EXPECT_TRUE(absl::IsNotFound(reader.Extract(3, false).status()));
  EXPECT_FALSE(HistoryReader::OpenExtract("<html>").ok());
}

TEST_F(History, IsNotHeldUpByAStuckReader) {
  std::vector<Site> sites;
  for (uint32_t line = 1; line <= 5000; ++line)
    sites.push_back(SiteOf(StackOf({{"grow", line}}), {1, 8}));
  const Snapshot large = SnapshotOf({ProcessOf(sites)});
  HistoryWriter writer = Writer();
  Database reader = Database::Open(path_).value();
  ASSERT_TRUE(reader.RunScript("BEGIN; SELECT count(*) FROM snapshots").ok());
  const absl::Time start = absl::Now();
  EXPECT_EQ(writer.Append(large, false).value().number, 1);
  EXPECT_LT(absl::Now() - start, kLockTimeout);
  EXPECT_EQ(reader.Integer("SELECT count(*) FROM snapshots").value(), 0);
  EXPECT_EQ(Rows("snapshots"), 1);
}

TEST_F(History, BoundsTheLogThatAStuckReaderKeepsFromBeingEmptied) {
  const std::string noise(1 << 20, 0);
  ASSERT_TRUE(Writer().Append(FullSnapshot(), true).ok());
  const auto file = WritableHistory::Open(path_, {}).value();
  const auto write = [&](int64_t part) {
    return file->Write(
        [&] {
          return file->database().Run("REPLACE INTO blocks VALUES(9, 0, ?, ?)",
                                      {part, Blob{noise}});
        },
        /*more_follow=*/true);
  };
  ASSERT_TRUE(write(0).ok());
  const int64_t before = Rows("blocks");
  Database reader = Database::Open(path_).value();
  ASSERT_TRUE(reader.RunScript("BEGIN; SELECT count(*) FROM blocks").ok());
  for (int part = 1; part <= 40; ++part) {
    ASSERT_TRUE(write(part).ok());
    ASSERT_LT(std::filesystem::file_size(path_ + "-wal"), 34 << 20);
  }
  EXPECT_EQ(Rows("blocks"), before + 40);
  EXPECT_EQ(reader.Integer("SELECT count(*) FROM blocks").value(), before);
}

TEST_F(History, SaysSoWhenItsFileHasBeenDeleted) {
  HistoryWriter writer = Writer();
  ASSERT_TRUE(writer.Append(SnapshotOf({}), false).ok());
  std::filesystem::remove(path_);
  EXPECT_THAT(writer.Append(SnapshotOf({}), false).status().ToString(), HasSubstr("deleted"));
}

TEST_F(History, SyncsItsDirectoryAfterEachCommit) {
  constexpr int kExtra = 3;
  ASSERT_TRUE(WriteFile(path_, "").ok());
  EXPECT_EQ(OpenHistoryToWrite(path_)->Integer("PRAGMA synchronous").value(), kExtra);
}

TEST_F(History, GivesBackEveryField) {
  ASSERT_EQ(Writer().Append(FullSnapshot(), false).value().number, 1);
  const Snapshot loaded = Load(1).value();
  EXPECT_EQ(Everything(loaded), Everything(FullSnapshot()));
  EXPECT_EQ(loaded.processes[0].blocks->size(), FullSnapshot().processes[0].blocks->size());
  EXPECT_FALSE(loaded.processes[1].blocks);
}

TEST_F(History, StoresAStackOnceEvenAcrossCaptures) {
  const auto make = [] {
    return SnapshotOf({ProcessOf(
        {SiteOf(StackOf({{"f"}, {"main"}}), {1, 8}), SiteOf(StackOf({{"g"}, {"main"}}), {1, 8})})});
  };
  for (int capture = 1; capture <= 3; ++capture) {
    EXPECT_EQ(Writer().Append(make(), false).value().number, capture);
  }
  EXPECT_EQ(Rows("stacks"), 2);
  EXPECT_EQ(Rows("frames"), 3);
  EXPECT_EQ(Rows("modules"), 1);
}

TEST_F(History, KeepsBlocksOfFinalSnapshotsUnlessTheyWouldCrowdOutTheRest) {
  Snapshot snapshot = SnapshotOf({ProcessOf({SiteOf(StackOf({{"f"}}), {1, 8})})});
  std::mt19937_64 random(1);
  auto& blocks = snapshot.processes[0].blocks.emplace();
  for (uint64_t i = 0; i < 150'000; ++i) blocks.push_back({i * 64, 8, random()});
  ASSERT_TRUE(Writer().Append(snapshot, /*final=*/false).ok());
  EXPECT_FALSE(Load(1)->processes[0].blocks);
  EXPECT_TRUE(Writer(1 << 20).Append(snapshot, /*final=*/true).value().blocks_left_out);
  EXPECT_EQ(Rows("snapshots"), 2);
  EXPECT_EQ(Rows("blocks"), 0);
  ASSERT_TRUE(Writer().Append(snapshot, /*final=*/true).ok());
  EXPECT_TRUE(std::ranges::equal(*Load(3)->processes[0].blocks, blocks, {}, &Block::born_ns,
                                 &Block::born_ns));
}

TEST_F(History, StaysWithinItsBoundWhenEverySnapshotHasNewStacks) {
  constexpr int64_t kKeep = 256 << 10;
  HistoryWriter writer = Writer(kKeep);
  ASSERT_TRUE(writer.Append(FullSnapshot(), false).ok());
  for (int minute = 1; minute <= 150; ++minute) {
    std::vector<Site> sites;
    for (uint32_t line = 0; line < 50; ++line) {
      sites.push_back(SiteOf(StackOf({{"f", line}}, std::to_string(minute)), {minute, 8}));
    }
    Snapshot snapshot = SnapshotOf({ProcessOf(sites)});
    snapshot.time += absl::Minutes(minute);
    ASSERT_FALSE(writer.Append(snapshot, false).value().over_bound);
    ASSERT_LE(std::filesystem::file_size(path_), kKeep);
  }
  const std::vector<SnapshotSummary> kept = HistoryReader::Open(path_)->List().value();
  EXPECT_GT(kept.size(), 20);
  for (const SnapshotSummary& snapshot : kept) EXPECT_TRUE(Load(snapshot.number).ok());
  EXPECT_EQ(Everything(Load(1).value()), Everything(FullSnapshot())) << "a named one stays";
}

TEST_F(History, RefusesASecondWriterAndATakenName) {
  HistoryWriter writer = Writer();
  EXPECT_THAT(HistoryWriter::Open(path_, {}).status().ToString(), HasSubstr("another mlbpf"));
  ASSERT_TRUE(writer.Append(FullSnapshot(), false).ok());
  EXPECT_THAT(writer.Append(FullSnapshot(), false).status().ToString(), HasSubstr("already has"));
}

TEST_F(History, SkipsAFieldFromALaterRelease) {
  ASSERT_TRUE(Writer().Append(FullSnapshot(), false).ok());
  AppendToBody("\xfa\x01\x03new");  // Field 31.
  EXPECT_EQ(Everything(Load(1).value()), Everything(FullSnapshot()));
}

TEST_F(History, NamesAKindFromALaterRelease) {
  ASSERT_TRUE(Writer().Append(FullSnapshot(), false).ok());
  AppendToBody("\x12\x06\x32\x04some");  // A process with that coverage.
  EXPECT_THAT(Load(1).status().ToString(), HasSubstr("a newer mlbpf wrote it: 'some'"));
}

TEST_F(History, RefusesASiteWithoutAStack) {
  ASSERT_TRUE(Writer().Append(FullSnapshot(), false).ok());
  AppendToBody({"\x12\x02\x7a\x00", 4});
  EXPECT_TRUE(absl::IsDataLoss(Load(1).status()));
}

TEST_F(History, RandomDamageGivesAnErrorOrASnapshotThatPrints) {
  ASSERT_TRUE(Writer().Append(FullSnapshot(), false).ok());
  const std::string whole = ReadFile(path_).value();
  std::vector<size_t> used;
  for (size_t i = 0; i < whole.size(); ++i) {
    if (whole[i] != 0) used.push_back(i);
  }
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string bytes = whole;
    bytes[used[random() % used.size()]] ^= static_cast<char>(1 << random() % 8);
    ASSERT_TRUE(WriteFile(path_, bytes).ok());
    const absl::StatusOr<Snapshot> snapshot = Load(1);
    refused += !snapshot.ok();
    if (snapshot.ok()) {
      EXPECT_THAT(Everything(*snapshot), HasSubstr("draft_invoice"));
    }
  }
  EXPECT_GT(refused, 300);
}

TEST(When, PicksByPlaceNumberNameAndAge) {
  const auto at = [](int minute) { return absl::FromUnixSeconds(minute * 60); };
  const std::vector<SnapshotSummary> list = {
      {1, "", at(0)}, {4, "deploy", at(29)}, {5, "", at(50)}, {9, "", at(60)}};
  for (const auto& [when, number] : {std::pair("first", 1),
                                     {"last", 9},
                                     {"5", 5},
                                     {"deploy", 4},
                                     {"-30m", 4},
                                     {"-1h", 1},
                                     {"-61m", 1},
                                     {"-0s", 9}}) {
    EXPECT_EQ(ResolveWhen(when, list).value_or(0), number) << when;
  }
  for (const auto& [when, message] : {std::pair("2", "thinned"),
                                      {"10", "no snapshot '10'"},
                                      {"-2h", "spans only 1h"},
                                      {"-5", "not a duration"}}) {
    EXPECT_THAT(ResolveWhen(when, list).status().ToString(), HasSubstr(message));
  }
}

}  // namespace
}  // namespace mlbpf::test
