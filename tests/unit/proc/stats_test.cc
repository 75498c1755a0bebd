#include "proc/stats.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf {
namespace {

using testing::ElementsAre;

constexpr int64_t kMiB = 1 << 20;

ProcessStats OwnStats() { return ReadProcessStats(ProcessDir(getpid())).value(); }

void* MapAndTouch(int64_t size, int flags, int fd = -1) {
  return std::memset(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0), 1, size);
}

#ifndef MLBPF_SANITIZED  // A sanitizer's own memory would count.
TEST(ProcessStats, AMappingCountsUntilItIsUnmappedAndThenAsAPeak) {
  const ProcessStats before = OwnStats();
  void* memory = MapAndTouch(32 * kMiB, MAP_PRIVATE | MAP_ANONYMOUS);
  const ProcessStats during = OwnStats();
  using F = ProcessStats;
  for (const auto member : {&F::vm_bytes, &F::rss_bytes, &F::anon_bytes, &F::pss_bytes,
                            &F::private_bytes, &F::mapping_bytes, &F::mapping_used_bytes}) {
    EXPECT_NEAR(during.*member - before.*member, 32 * kMiB, 3 * kMiB);
  }
  munmap(memory, 32 * kMiB);
  const ProcessStats after = OwnStats();
  EXPECT_GT(after.peak_rss_bytes - after.rss_bytes, 28 * kMiB);
  EXPECT_GT(after.peak_vm_bytes - after.vm_bytes, 28 * kMiB);
}
#endif

#ifndef MLBPF_SANITIZED  // It measures glibc's allocator.
TEST(ProcessStats, AThreadsStackAndArenaAreNotMappings) {
  const ProcessStats before = OwnStats();
  ProcessStats during;
  std::jthread([&] {
    const std::vector<std::string> blocks(8 * 1024, std::string(1000, 'x'));
    during = OwnStats();
  }).join();
  EXPECT_EQ(during.threads, before.threads + 1);
  EXPECT_EQ(during.stacks, before.stacks + 1);
  EXPECT_GT(during.stack_bytes, before.stack_bytes);
  EXPECT_NEAR(during.heap_used_bytes - before.heap_used_bytes, 8 * kMiB, kMiB);
  EXPECT_LT(during.mapping_used_bytes - before.mapping_used_bytes, kMiB);
}
#endif

TEST(ProcessStats, SharedMemoryCountsOnceWhetherOpenOrMapped) {
  const int64_t before = OwnStats().shared_bytes;
  for (const int fd : {memfd_create("figures", 0), open("/dev/shm", O_TMPFILE | O_RDWR, 0600)}) {
    Fd file(fd);
    Fd again(dup(fd));
    ASSERT_EQ(posix_fallocate(fd, 0, 4 * kMiB), 0);
    EXPECT_EQ(OwnStats().shared_bytes - before, 4 * kMiB);
    void* memory = MapAndTouch(4 * kMiB, MAP_SHARED, fd);
    EXPECT_NEAR(OwnStats().shared_bytes - before, 4 * kMiB, kMiB);
    file.Reset();
    again.Reset();
    EXPECT_NEAR(OwnStats().shared_bytes - before, 4 * kMiB, kMiB);
    munmap(memory, 4 * kMiB);
  }
}

TEST(ProcessStats, AProcessThatHasEndedIsAnErrorAndNotZeros) {
  test::Child child({"true"});
  const ProcessDir directory(child.pid());
  test::Await("a zombie", [&] { return directory.Status().value()["State"].starts_with("Z"); });
  EXPECT_FALSE(ReadProcessStats(directory).ok());
}

TEST(MachineStats, AgreeWithSysinfo) {
  struct sysinfo info;
  ASSERT_EQ(sysinfo(&info), 0);
  const Machine machine = ReadMachine().value();
  EXPECT_EQ(machine.stats.total_bytes, info.totalram * info.mem_unit);
  EXPECT_THAT(machine.slabs, testing::Contains(testing::Field(&SlabCache::name, "dentry")));
}

class FakeRoot : public testing::Test {
 protected:
  void Write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root_ / name).parent_path());
    ASSERT_TRUE(WriteFile(root_ / name, text).ok());
  }
  test::TempDir root_;
};

TEST_F(FakeRoot, TheAncestorWithTheLeastRoomLimitsACgroup) {
  Write("7/cgroup", "0::/a/b:c\n");
  Write("a/memory.max", "1000\n");
  Write("a/memory.current", "950\n");
  Write("a/memory.stat", "active_file 20\ninactive_file 30\n");
  Write("a/b:c/memory.max", "500\n");
  Write("a/b:c/memory.current", "200\n");
  Write("a/b:c/memory.stat", "anon 150\nshmem 10\nkernel 40\nslab_unreclaimable 30\n");
  const std::string path = ReadCgroupPath(ProcessDir(7, root_.path())).value();
  EXPECT_EQ(ReadCgroupStats(path, root_.path()).value(),
            (CgroupStats{.usage_bytes = 200,
                         .limit_bytes = 1000,
                         .available_bytes = 100,
                         .anon_bytes = 150,
                         .shmem_bytes = 10,
                         .kernel_bytes = 40,
                         .slab_unreclaimable_bytes = 30}));
  Write("a/memory.max", "max\n");
  EXPECT_EQ(ReadCgroupStats(path, root_.path())->available_bytes, 300);
}

TEST_F(FakeRoot, ALeafWithoutTheControllerHasItsAncestorsLimitAndSlabCanBeGivenUp) {
  Write("a/memory.max", "1000\n");
  Write("a/memory.current", "900\n");
  Write("a/memory.stat", "anon 500\ninactive_file 100\nslab_reclaimable 250\n");
  Write("a/b/c/cgroup.procs", "7\n");
  const CgroupStats stats = ReadCgroupStats("/a/b/c", root_.path()).value();
  EXPECT_EQ(stats.limit_bytes, 1000);
  EXPECT_EQ(stats.available_bytes, 450);
}

TEST_F(FakeRoot, AnOldCgroupWithoutALimitHasNone) {
  Write("7/cgroup", "5:cpu:/x\n4:memory:/a\n0::/y\n");
  Write("memory/memory.usage_in_bytes", "9000\n");
  Write("memory/a/memory.usage_in_bytes", "200\n");
  Write("memory/a/memory.limit_in_bytes", "9223372036854771712\n");
  Write("memory/a/memory.stat", "rss 1\ntotal_rss 150\ntotal_cache 50\n");
  const std::string path = ReadCgroupPath(ProcessDir(7, root_.path())).value();
  EXPECT_EQ(ReadCgroupStats(path, root_.path()).value(),
            (CgroupStats{.usage_bytes = 200, .anon_bytes = 150, .file_bytes = 50}));
}

TEST_F(FakeRoot, SlabCachesAreOptionalAndRanked) {
  Write("meminfo", "MemTotal:       2048 kB\nSUnreclaim:  4 kB\nHugePages_Total:   0\n");
  EXPECT_EQ(ReadMachine(root_.path()).value(),
            (Machine{.stats = {.total_bytes = 2 * kMiB, .slab_unreclaimable_bytes = 4096}}));
  Write("slabinfo",
        "slabinfo - version: 2.1\n# name <active_objs> <num_objs>\n"
        "small  5  64  64 64 1 : tunables 0 0 0 : slabdata 1 1 0\n"
        "empty  0   0  64 64 1 : tunables 0 0 0 : slabdata 0 0 0\n"
        "large 90  96 512 32 4 : tunables 0 0 0 : slabdata 3 3 0\n");
  EXPECT_THAT(ReadMachine(root_.path())->slabs,
              ElementsAre(SlabCache{"large", 90, 12 * getpagesize()},
                          SlabCache{"small", 5, getpagesize()}));
}

}  // namespace
}  // namespace mlbpf
