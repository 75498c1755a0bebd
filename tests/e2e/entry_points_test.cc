// Every way into the heap is traced: each allocator's own functions, and operators that go past
// malloc.
#include <regex>

#include "allocators/allocator.h"
#include "allocators/standard_functions.h"
#include "gmock/gmock.h"
#include "tests/support/debian_libraries.h"
#include "tests/support/toolchain.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::entry_points_test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

// By name, with their addresses.
std::map<std::string, std::string> ExportedFunctions(const std::string& library) {
  std::map<std::string, std::string> functions;
  for (const std::string& line : RunTool({"nm", "-D", "--defined-only", library})) {
    if (line[17] == 'T' || line[17] == 'W') functions[line.substr(19)] = line.substr(0, 16);
  }
  return functions;
}

// Any export that sounds as if it dealt in blocks must be traced, unless it is known not to.
TEST(AllocatorTable, HasEveryFunctionThatTheLibrariesExport) {
  const std::regex deals_in_blocks(
      "alloc|free|dup|new|delete|destroy|memalign|realpath|expand|^_Z[nd]");
  const std::regex does_not(
      "size$|stats|info|opt$|ctl|[ns]allocx|_mode$|_command$|ITT|^_Z[^nd]|^(TC)?Malloc|_proxy$|"
      "register_"
      "|"
      "^mi_(heap_new|subproc_|pprof_|theap_delete|wdupenv_s)");
  const std::string system = "/usr/lib/x86_64-linux-gnu/";
  const std::multimap<std::string, std::string> libraries = {
      {"jemalloc", system + "libjemalloc.so.2"}, {"tcmalloc", system + "libtcmalloc_minimal.so.4"},
      {"tbb", system + "libtbbmalloc.so.2"},     {"tbb", system + "libtbbmalloc_proxy.so.2"},
      {"mimalloc", MimallocOf("bookworm")},      {"mimalloc", MimallocOf("trixie")}};
  for (const auto& [name, library] : libraries) {
    const Allocator& allocator = AllocatorNamed(name);
    const std::map<std::string, std::string> exported = ExportedFunctions(library);
    std::set<std::string> traced;
    for (const TracedFunction& function : allocator.functions + allocator.libc_overrides +
                                              StandardFunctions() + CxxOperators(8, false)) {
      if (exported.contains(function.name)) traced.insert(exported.at(function.name));
    }
    EXPECT_GE(traced.size(), 8) << library;
    for (const auto& [function, address] : exported) {
      EXPECT_TRUE(traced.contains(address) || !std::regex_search(function, deals_in_blocks) ||
                  std::regex_search(function, does_not))
          << function << " of " << library;
    }
  }
}

class Mimalloc : public testing::TestWithParam<std::string> {
 protected:
  static Report TraceOnIt(const Command& command) {
    return Trace({},
                 OnGlibcOf(GetParam()) + Command{"--preload", MimallocOf(GetParam())} + command);
  }
};

TEST_P(Mimalloc, EachFunctionGivesOneBlockOfTheSizeThatWasAskedFor) {
  const std::regex allocates("^mi_.*(alloc|new|strn?dup|memalign)");
  const std::regex has_other_arguments("size$|heap_new|try_new|posix|arr$|subproc|pprof|valloc");
  Command names;
  for (const auto& [name, address] : ExportedFunctions(MimallocOf(GetParam()))) {
    if (std::regex_search(name, allocates) && !std::regex_search(name, has_other_arguments)) {
      names.push_back(name);
    }
  }
  ASSERT_GE(names.size(), 55);
  const Report report = TraceOnIt(Command{Program("proofs/mimalloc_calls")} + names);
  EXPECT_EQ(report.status, 0) << report.err;
  int64_t blocks = 0;
  for (const Json& site : SitesIn(report.process(), "allocate_by")) {
    if (site["live_blocks"] == 0 || site["live_bytes"] != 48 * site["live_blocks"].get<int>())
      continue;
    blocks += site["live_blocks"].get<int>();
  }
  EXPECT_EQ(blocks, names.size()) << report.process()["sites"];
}

TEST_P(Mimalloc, ADestroyedHeapTakesItsBlocksAlongAndADeletedOneDoesNot) {
  const Report report = TraceOnIt({Program("proofs/mimalloc_calls"), "heaps"});
  EXPECT_EQ(report.process()["dropped_events"], 0);
  EXPECT_THAT(report.process()["errors"], IsEmpty());
  EXPECT_EQ(LostBlocksIn(report.process(), "delete_heap"), 100) << report.err;
  EXPECT_EQ(LostBlocksIn(report.process()), 100) << report.err;
  for (const Json& site : SitesIn(report.process(), "fill_by_default")) {
    if (site["allocs"] >= 100) {
      EXPECT_EQ(site["live_blocks"], 0);
    }
  }
}

TEST_P(Mimalloc, ServesStringFunctionsWithoutAnError) {
  const Report report = TraceOnIt({Program("proofs/healthy"), "strings"});
  EXPECT_EQ(report.status, 0) << report.err;
  int64_t bytes = 0;
  for (const Json& site : SitesIn(report.process(), "copy_strings")) {
    EXPECT_EQ(site["live_blocks"], 0);
    bytes += site["allocated_bytes"].get<int>();
  }
  EXPECT_GE(bytes, sizeof "text" + sizeof "tex" + sizeof L"text" + sizeof "/");
}

INSTANTIATE_TEST_SUITE_P(EntryPoints, Mimalloc, testing::Values("bookworm", "trixie", "sid"),
                         [](const auto& info) { return info.param; });

void ExpectLosses(const Report& report, int by_new, int by_malloc) {
  const Json& process = report.process("new_and_malloc");
  EXPECT_EQ(LostBlocksIn(process, "LoseByNew"), by_new) << report.err;
  EXPECT_EQ(LostBlocksIn(process, "LoseByMalloc"), by_malloc);
  EXPECT_EQ(LostBlocksIn(process), by_new + by_malloc);
  EXPECT_THAT(process["errors"], IsEmpty());
  EXPECT_EQ(process["dropped_events"], 0);
}

TEST(OwnOperatorNew, IsTracedInALibrary) {
  for (const std::string& library :
       {std::string("libtbbmalloc_proxy.so.2"), Program("proofs/libown_new.so")}) {
    SCOPED_TRACE(library);
    const Report report =
        Trace({}, {"env", "LD_PRELOAD=" + library, Program("proofs/new_and_malloc")});
    ExpectLosses(report, 100, 50);
    EXPECT_EQ(report.status, 23);
  }
}

TEST(OwnOperatorNew, IsTracedInScudo) {
  const TempDir scratch;
  const std::string folder = RunTool({"clang", "-print-runtime-dir"}).at(0);
  const std::string scudo = folder + "/libclang_rt.scudo_standalone";
  const Report shared =
      Trace({}, {"env", "LD_PRELOAD=" + scudo + "-x86_64.so", Program("proofs/new_and_malloc")});
  ExpectLosses(shared, 100, 50);
  EXPECT_THAT(shared.process("new_and_malloc")["allocators"], Contains("scudo"));
  ExpectLosses(Trace({}, {Compile({"g++"}, "proofs/new_and_malloc.cc", scratch / "new_and_malloc",
                                  {scudo + "_cxx-x86_64.a", scudo + "-x86_64.a"})}),
               100, 50);
}

TEST(OwnOperatorNew, GivesUncertainLossesInAnExecutable) {
  const TempDir scratch;
  const Report report =
      Trace({}, {Compile({"g++"}, "proofs/new_and_malloc.cc", scratch / "new_and_malloc",
                         {SourcePath("tests/programs/proofs/libown_new.cc")})});
  ExpectLosses(report, 100, 50);
  for (const Json& site : LeakingSites(report.process())) {
    EXPECT_EQ(site["uncertain"], site["live_blocks"] == 100);
  }
  EXPECT_THAT(report.err, HasSubstr("may have its own operator delete inlined"));
}

TEST(LinkedInAllocator, IsFoundWithoutItsBestKnownFunction) {
  const TempDir scratch;
  RunTool({"rustc", "-O", "-g", SourcePath("tests/programs/proofs/mimalloc.rs"), "-o",
           scratch / "rust", "-Clink-arg=" + CompileMimalloc(scratch / "mimalloc.o"),
           "-Clink-arg=-lc"});
  ASSERT_THAT(RunTool({"nm", "-j", scratch / "rust"}), testing::Not(Contains("mi_malloc")));
  const Report report = Trace({}, {scratch / "rust"});
  EXPECT_EQ(LostBlocksIn(report.process()), 300) << report.err;
  EXPECT_THAT(report.process()["errors"], IsEmpty());
}

TEST(LinkedInAllocator, DoesNotHideWhatItsLibraryLosesThroughMalloc) {
  for (const std::string visibility : {"default", "hidden"}) {
    const TempDir scratch;
    const std::string library =
        Compile({"gcc", "-shared", "-fPIC"}, "proofs/libembedder.c", scratch / "libembedder.so",
                {CompileMimalloc(scratch / "mimalloc.o", {"-fvisibility=" + visibility})});
    const Report report = Trace({}, {"env", "LD_PRELOAD=" + library, "true"});
    EXPECT_EQ(LostBlocksIn(report.process("true"), "lose_in_library"), 100) << report.err;
    EXPECT_THAT(report.process("true")["errors"], IsEmpty());
  }
}

}  // namespace
}  // namespace mlbpf::test::entry_points_test
