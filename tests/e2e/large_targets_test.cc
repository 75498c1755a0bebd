// A scan brings no page in from a disk, and its time does not depend on what is merely reserved.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::large_targets_test {
namespace {

using absl::StrCat;
using testing::HasSubstr;

int64_t CachedPages(const Fd& file) {
  const size_t size = lseek(file.get(), 0, SEEK_END);
  void* const mapped = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  std::vector<unsigned char> pages(size / 4096);
  EXPECT_EQ(mincore(mapped, size, pages.data()), 0);
  munmap(mapped, size);
  return std::ranges::count(pages, 1);
}

// The parameter takes away what kernels after Linux 6.1 offer for skipping.
class LargeTarget : public testing::TestWithParam<bool> {
 protected:
  void Start(const Command& arguments, const Command& launcher = {"env", "RESTLESS=1"}) {
    target_.emplace(launcher + Command{Program("guest/far_pages")} + arguments)
        .AwaitOutput("ready");
    mlbpf_
        .emplace((GetParam() ? Command{Program("leaks/as_on_linux_6_1")} : Command{}) +
                 Command{Mlbpf(), "attach", StrCat(target_->pid()), "--json-lines", lines_})
        .AwaitOutput("Tracing");
    Scan();  // So that the C library's names have been read.
    target_->Send("go\n");
    target_->AwaitOutput("done");
  }

  Json Scan() {
    const size_t before = ReadFile(lines_)->size();
    const double cpu_before = CpuSeconds();
    mlbpf_->Signal(SIGUSR1);
    std::string line;
    Await("a snapshot", [&] { return (line = ReadFile(lines_)->substr(before)).ends_with('\n'); });
    cpu_seconds_ = CpuSeconds() - cpu_before;
    std::cout << "the snapshot took " << cpu_seconds_ << " s of CPU\n";
    return Json::parse(line)["processes"][0];
  }

  double CpuSeconds() const {
    clockid_t clock = 0;
    timespec used{};
    EXPECT_TRUE(clock_getcpuclockid(mlbpf_->pid(), &clock) == 0 &&
                clock_gettime(clock, &used) == 0);
    return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
  }

  int64_t BytesReadFromDisk() const {
    const std::string io = ReadFile(StrCat("/proc/", mlbpf_->pid(), "/io")).value();
    return std::stoll(io.substr(io.find("\nread_bytes:") + 12));
  }

  static void ExpectProof(const Json& process, int held) {
    EXPECT_EQ(process["scan_note"], nullptr);
    int64_t reachable = 0;
    for (const Json& site : SitesIn(process, "hold_at"))
      reachable += BlocksJudged(site, "reachable");
    EXPECT_EQ(reachable, held);
    EXPECT_EQ(LostBlocks(SiteIn(process, "lose_control")), 1);
    EXPECT_EQ(SiteIn(process, "lose_control")["uncertain"], false);
  }

  // The build's folder is on a disk, which /tmp need not be.
  Fd MakeFile() {
    Fd file = OpenFile(BuildPath("."), O_TMPFILE | O_RDWR, 0600).value();
    path_ = StrCat("/proc/", getpid(), "/fd/", file.get());
    return file;
  }

  TempDir scratch_;
  const std::string lines_ = scratch_ / "lines";
  std::string path_;
  std::optional<Child> target_;
  std::optional<Child> mlbpf_;
  double cpu_seconds_ = 0;
};

TEST_P(LargeTarget, AColdFileStaysOnTheDiskAndItsCachedPageIsARoot) {
  const Fd file = MakeFile();
  for (int i = 0; i < 128; ++i) ASSERT_TRUE(WriteAll(file.get(), std::string(1 << 20, 'x')).ok());
  ASSERT_EQ(fdatasync(file.get()), 0);
  ASSERT_EQ(posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED), 0);
  Start({"file", path_});
  // The target's one fault has read ahead, and has left a mark that would set off more.
  int64_t cached = -1;
  Await("the readahead to end", [&] { return std::exchange(cached, CachedPages(file)) == cached; });
  ASSERT_LT(cached, 16384);
  const int64_t read_before = BytesReadFromDisk();
  const Json process = Scan();
  ExpectProof(process, 1);
  EXPECT_THAT(process["coverage_reason"].dump(),
              HasSubstr("not in memory are taken to hold no pointer"));
  EXPECT_EQ(CachedPages(file), cached);
  // A first write to the JSON may read some of the file system's own blocks.
  EXPECT_LE(BytesReadFromDisk() - read_before, 64 << 10);
}

TEST_P(LargeTarget, TheHolesOfAHugeFileAreSkipped) {
  const Fd file = MakeFile();
  ASSERT_EQ(ftruncate(file.get(), int64_t{4} << 40), 0);
  Start({"file", path_});
  ExpectProof(Scan(), 1);
  EXPECT_LT(cpu_seconds_, 1);
}

TEST_P(LargeTarget, PagesAtRoundOffsetsOf16TiBAreFound) {
  Start({"round"});
  ExpectProof(Scan(), 16);
  EXPECT_LT(cpu_seconds_, 1);
}

TEST_P(LargeTarget, PagesAnywhereIn16TiBOfSharedMemoryAreFound) {
  Start({"shared"});
  ExpectProof(Scan(), 16);
  EXPECT_LT(cpu_seconds_, 1);
}

TEST_P(LargeTarget, PagesAnywhereIn16TiBAreFoundOrTheLossesAreUncertain) {
  Start({"scattered"});
  const Json process = Scan();
  EXPECT_LT(cpu_seconds_, 1.5);
  const std::vector<std::string> release =
      absl::StrSplit(ReadFile("/proc/sys/kernel/osrelease").value(), '.');
  if (!GetParam() && std::pair(std::stoi(release[0]), std::stoi(release[1])) >= std::pair(6, 7)) {
    return ExpectProof(process, 16);
  }
  EXPECT_THAT(process["scan_note"].dump(), HasSubstr("16 TiB of nearly empty mappings"));
  EXPECT_THAT(LeakingSites(process), testing::Not(testing::IsEmpty()));
  for (const Json& site : LeakingSites(process)) EXPECT_EQ(site["uncertain"], true);
}

TEST_P(LargeTarget, SixtyThousandMappingsAreAllRead) {
  Start({"mappings"}, {});
  ExpectProof(Scan(), 15);
  EXPECT_LT(cpu_seconds_, 10);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutSkipping, LargeTarget, testing::Bool());

}  // namespace
}  // namespace mlbpf::test::large_targets_test
