// Every way in which an allocator's function returns is seen, with the right result.
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::returns_test {
namespace {

struct Way {
  std::string name;
  Command compiler;
  Command libraries;
  Command options;
};

void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

class EveryPath : public testing::TestWithParam<Way> {};

TEST_P(EveryPath, IsCountedAsTheProgramCountsIt) {
  const TempDir dir;
  const Way& way = GetParam();
  const Report report =
      Trace(way.options,
            {Compile(way.compiler + Command{"-g", "-fno-builtin", "-pthread", "-Wl,--no-as-needed"},
                     "harm/every_path.c", dir / "program", way.libraries)});
  EXPECT_EQ(report.status, 0) << report.err;
  EXPECT_EQ(report.process()["dropped_events"], 0);
  int64_t blocks = 0;
  int64_t bytes = 0;
  for (const Json& site : SitesIn(report.process(), "exercise")) {
    blocks += site["allocs"].get<int64_t>();
    bytes += site["allocated_bytes"].get<int64_t>();
    EXPECT_EQ(site["frees"], site["allocs"]);
  }
  EXPECT_EQ(absl::StrCat(blocks, " ", bytes, "\n"), report.out);
}

const Command kGcc32 = {"gcc", "-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"};

INSTANTIATE_TEST_SUITE_P(
    , EveryPath,
    testing::Values(Way{"glibc", {"gcc"}},
                    Way{"glibc_with_fewer_probes", {"gcc"}, {}, {"--uprobes", "perf"}},
                    Way{"glibc_with_guards", {"gcc"}, {}, {"--check", "overflow"}},
                    Way{"glibc_32_with_guards", kGcc32, {}, {"--check", "overflow"}},
                    Way{"static_glibc_32", kGcc32 + Command{"-static"}}, Way{"musl", {"musl-gcc"}},
                    Way{"jemalloc", {"gcc"}, {"-l:libjemalloc.so.2"}},
                    Way{"tcmalloc", {"gcc"}, {"-l:libtcmalloc_minimal.so.4"}},
                    Way{"mimalloc", {"gcc"}, {"-l:libmimalloc.so"}}),
    [](const auto& way) { return way.param.name; });

class Hooks : public testing::TestWithParam<const char*> {};

TEST_P(Hooks, ACallThatJumpsThroughOneIsSeenToReturn) {
  const Report report = Trace({"--returns", GetParam()}, {Program("harm/hooked")});
  EXPECT_EQ(report.status, 0) << report.err;
  EXPECT_EQ(report.process()["dropped_events"], 0);
  EXPECT_EQ(report.process()["totals"]["allocs"], 3);
  for (const auto& [function, size] :
       {std::pair{"first_call", 11}, {"hooked_call", 12}, {"rerouted_call", 13}}) {
    const Json site = SiteIn(report.process(), function);
    EXPECT_EQ(site["stack"][0]["function"], function);
    EXPECT_EQ(site["live_bytes"], size);
  }
}

INSTANTIATE_TEST_SUITE_P(, Hooks, testing::Values("sites", "trampolines"));

}  // namespace
}  // namespace mlbpf::test::returns_test
