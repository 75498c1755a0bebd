// The same programs under each allocator. They are compiled here, each in the way that it is
// tested.

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::allocators_test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// As tests/programs/allocators/fates.h has them.
constexpr int kFreed = 4;
constexpr int kKept = 2;
constexpr int kLost = 3;

using Names = std::vector<std::string>;

const Names kCSites = {
    "malloc_101",         "malloc_300000", "calloc_102",        "realloc_103", "reallocarray_104",
    "memalign_105",       "valloc_106",    "aligned_alloc_192", "strdup_12",   "regrown_5000",
    "posix_memalign_107", "parent_72",     "leaf_56",           "seed_24"};
const Names kCxxSites = {"new_201",           "new_202",           "new_nothrow_203",
                         "new_aligned_204",   "new_aligned_205",   "new_aligned_nothrow_206",
                         "array_211",         "array_212",         "array_nothrow_213",
                         "array_aligned_214", "array_aligned_215", "array_aligned_nothrow_216"};

struct Build {
  std::string name;
  Command compiler;
  Command libraries;
};

void PrintTo(const Build& build, std::ostream* out) { *out << build.name; }

const Build kGlibc = {"glibc", {"g++"}};
const Build kStatic = {"static_glibc", {"g++", "-static"}};
const Build kJemalloc = {"jemalloc", {"g++"}, {"-l:libjemalloc.so.2"}};
const Build kStaticJemalloc = {"static_jemalloc", {"g++"}, {"-l:libjemalloc_pic.a"}};
const Build kTcmalloc = {"tcmalloc", {"g++"}, {"-l:libtcmalloc_minimal.so.4"}};
const Build kMimalloc = {"mimalloc", {"g++"}, {"-l:libmimalloc.so"}};
const Build kGlibc32 = {"glibc_32", {"g++", "-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"}};

std::string Make(const Build& build, const std::string& source, const TempDir& dir) {
  return Compile(build.compiler + Command{"-g", "-pthread", "-Wl,--no-as-needed"},
                 "allocators/" + source, dir / "program", build.libraries);
}

Report MakeAndTrace(const Build& build, const std::string& source, const Command& options = {}) {
  const TempDir dir;
  return Trace(options, {Make(build, source, dir)});
}

// Sites by the program's function that made the call. Others are the runtime's own.
std::multimap<std::string, Json> ProgramSites(const Json& process) {
  std::multimap<std::string, Json> sites;
  for (const Json& site : process["sites"]) {
    Names functions = Functions(site["stack"]);
    for (std::string& function : functions) function = function.substr(0, function.find('('));
    // Debian's musl has no call-frame information, so a stack ends at its first frame there.
    if (functions == Names{"strdup"}) sites.emplace("strdup_12", site);
    if (std::ranges::count(functions, "exercise") == 0) continue;
    sites.emplace(functions[0] == "strdup" ? functions[1] : functions[0], site);
  }
  return sites;
}

// Gives how many of its lost blocks were judged only possibly lost.
int ExpectFate(const std::string& function, const Json& site) {
  SCOPED_TRACE(function);
  const int size = std::stoi(function.substr(function.rfind('_') + 1));
  const bool resized_away = function == "seed_24";
  const int kept = resized_away ? 0 : kKept;
  const int lost = resized_away ? 0 : kLost;
  EXPECT_EQ(site["allocs"], kFreed + kKept + kLost);
  EXPECT_EQ(site["frees"], kFreed + kKept + kLost - kept - lost);
  EXPECT_EQ(site["live_bytes"], (kept + lost) * size);
  EXPECT_EQ(site["uncertain"], false);
  const Json& verdicts = site.at("verdicts");
  const int possibly = BlocksJudged(site, "possibly_lost");
  EXPECT_EQ(verdicts["reachable"]["bytes"], kept * size) << verdicts;
  EXPECT_EQ(verdicts[function == "leaf_56" ? "indirectly_lost" : "definitely_lost"]["bytes"],
            (lost - possibly) * size)
      << verdicts;
  return possibly;
}

void ExpectExactly(const Report& report, const Names& expected, const Build& build) {
  const bool whole_stacks = build.compiler[0] != "musl-gcc";
  // Where the heap lies below 4 GiB, plain numbers and text point into a few large blocks.
  const bool heap_is_low =
      std::ranges::count(build.compiler, "-m32") + std::ranges::count(build.compiler, "-static") >
      0;
  int possibly_lost = 0;
  const Json& process = report.process();
  EXPECT_EQ(report.status, 23) << report.err;
  EXPECT_EQ(process["coverage"], "exact");
  EXPECT_EQ(process["dropped_events"], 0);
  EXPECT_THAT(process["errors"], IsEmpty());
  Names found;
  for (const auto& [function, site] : ProgramSites(process)) {
    found.push_back(function);
    if (std::ranges::count(expected, function) > 0) possibly_lost += ExpectFate(function, site);
    if (whole_stacks || function != "strdup_12") {
      EXPECT_THAT(Functions(site["stack"]), Contains("main"));
    }
    EXPECT_EQ(site["stack_truncated"], !whole_stacks) << function;
  }
  EXPECT_THAT(found, testing::UnorderedElementsAreArray(expected));
  EXPECT_LE(possibly_lost, heap_is_low ? 2 * kLost : 0);
}

class CxxProgram : public testing::TestWithParam<Build> {};

TEST_P(CxxProgram, SitesSizesAndVerdicts) {
  ExpectExactly(MakeAndTrace(GetParam(), "mixed.cc"), kCSites + kCxxSites, GetParam());
}

TEST_P(CxxProgram, RefusedRequestsCountAsNothing) {
  // Debian's mimalloc is built as C, and aborts where it should throw.
  const bool throws = GetParam().name != kMimalloc.name;
  const TempDir dir;
  const Command program = {Make(GetParam(), "refused.cc", dir)};
  const Report report = Trace({}, throws ? program : program + Command{"nothrow"});
  EXPECT_EQ(report.out, throws ? "8 refusals\n" : "4 refusals\n");
  ExpectExactly(report, {"after_88"}, GetParam());
  EXPECT_LT(report.process()["totals"]["allocated_bytes"], 1 << 20);
}

TEST_P(CxxProgram, ThreadsThatPassBlocksAreNotAccused) {
  const Report report = MakeAndTrace(GetParam(), "threads.cc");
  EXPECT_EQ(report.status, 0) << report.err;
  EXPECT_EQ(report.process()["dropped_events"], 0);
  int allocs = 0;
  for (const Json& site : SitesIn(report.process(), "pass_parcels")) {
    EXPECT_EQ(site["live_blocks"], 0) << site;
    allocs += site["allocs"].get<int>();
  }
  EXPECT_EQ(allocs, 6 * 1000 * 3);
}

TEST_P(CxxProgram, WrongPairings) {
  const Report report = MakeAndTrace(GetParam(), "mismatched.cc");
  std::set<std::string> pairings;
  for (const Json& error : report.process()["errors"]) {
    EXPECT_EQ(error["kind"], "mismatched-free");
    pairings.insert(Functions(error["alloc_stack"]).at(0) + " " + Functions(error["stack"]).at(0));
  }
  std::set<std::string> expected = {"by_malloc to_new", "by_malloc to_array", "by_new to_malloc",
                                    "by_new to_array",  "by_array to_malloc", "by_array to_new"};
  // In these free and delete are one function, so no pairing is wrong.
  if (GetParam().name == kTcmalloc.name || GetParam().name == kMimalloc.name) expected.clear();
  EXPECT_EQ(pairings, expected);
  EXPECT_EQ(report.status, expected.empty() ? 0 : 23);
  for (const Json& site : SitesIn(report.process(), "main")) EXPECT_EQ(site["live_blocks"], 0);
}

INSTANTIATE_TEST_SUITE_P(Allocators, CxxProgram,
                         testing::Values(kGlibc, kStatic, kGlibc32, kJemalloc, kStaticJemalloc,
                                         kTcmalloc, kMimalloc),
                         testing::PrintToStringParamName());

class CProgram : public testing::TestWithParam<Build> {};

TEST_P(CProgram, SitesSizesAndVerdicts) {
  ExpectExactly(MakeAndTrace(GetParam(), "plain.c"), kCSites, GetParam());
}

INSTANTIATE_TEST_SUITE_P(Allocators, CProgram,
                         testing::Values(Build{"glibc", {"gcc"}},
                                         Build{"glibc_32", {"gcc", "-m32"}},
                                         Build{"static_glibc_32", {"gcc", "-m32", "-static"}},
                                         Build{"musl", {"musl-gcc"}},
                                         Build{"static_musl", {"musl-gcc", "-static"}}),
                         testing::PrintToStringParamName());

const Names kOwnApiSites = {"allocated_301", "resized_302", "malloc_303"};
const Names kJemallocSites = kOwnApiSites + Names{"seed_24"};

class OwnFunctions : public testing::TestWithParam<Build> {};

TEST_P(OwnFunctions, AreTraced) {
  ExpectExactly(MakeAndTrace(GetParam(), "own_api.c"),
                GetParam().name == "jemalloc" ? kJemallocSites : kOwnApiSites, GetParam());
}

INSTANTIATE_TEST_SUITE_P(
    Allocators, OwnFunctions,
    testing::Values(Build{"jemalloc", {"gcc", "-DJEMALLOC="}, kJemalloc.libraries},
                    Build{"tcmalloc", {"gcc", "-DTCMALLOC"}, kTcmalloc.libraries},
                    Build{"mimalloc", {"gcc", "-DMIMALLOC"}, kMimalloc.libraries}),
    testing::PrintToStringParamName());

// As in Redis's own builds and in Rust's jemalloc crate, glibc serves the plain names beside it.
TEST(Allocators, PrefixedJemallocInTheExecutable) {
  const TempDir dir;
  Command rename = {"objcopy", "/usr/lib/x86_64-linux-gnu/libjemalloc_pic.a", dir / "prefixed.a"};
  for (const char* name :
       {"malloc", "calloc", "realloc", "free", "posix_memalign", "aligned_alloc", "memalign",
        "valloc", "malloc_usable_size", "mallocx", "rallocx", "xallocx", "dallocx", "sdallocx"}) {
    rename.push_back(absl::StrCat("--redefine-sym=", name, "=_rjem_", name));
  }
  RunTool(rename);
  const Build build = {"", {"gcc", "-DJEMALLOC=_rjem_"}, {dir / "prefixed.a", "-lm"}};
  ExpectExactly(MakeAndTrace(build, "own_api.c"), kJemallocSites, build);
}

TEST(Allocators, PreloadedIntoAProgramBuiltForGlibc) {
  const Report report =
      Trace({}, {"env", "LD_PRELOAD=libjemalloc.so.2", Program("allocators/mixed")});
  const auto sites = ProgramSites(report.process("mixed"));
  EXPECT_EQ(sites.size(), kCSites.size() + kCxxSites.size());
  for (const auto& [function, site] : sites) EXPECT_EQ(ExpectFate(function, site), 0);
}

TEST(Allocators, RustOnTheSystemAllocator) {
  const TempDir dir;
  RunTool({"/usr/bin/rustc", "-O", "-g", SourcePath("tests/programs/allocators/system.rs"), "-o",
           dir / "program"});
  const Report report = Trace({}, {dir / "program"});
  const Json& process = report.process();
  EXPECT_EQ(report.out, "2890\n");
  EXPECT_THAT(process["errors"], IsEmpty());
  EXPECT_EQ(SiteIn(process, "system::lose_vector")["verdicts"]["definitely_lost"]["bytes"], 401);
  EXPECT_EQ(SiteIn(process, "system::lose_aligned")["verdicts"]["definitely_lost"]["bytes"], 384);
  const std::vector<Json> dropped = SitesIn(process, "system::grow_and_drop");
  EXPECT_GE(dropped.size(), 3);
  for (const Json& site : dropped) EXPECT_EQ(site["live_blocks"], 0);
}

Names FunctionsWithSites(const Report& report) {
  Names names;
  for (const auto& [function, site] : ProgramSites(report.process())) {
    EXPECT_EQ(site["live_blocks"], kKept + kLost);
    names.push_back(function);
  }
  return names;
}

TEST(Overrides, SymbolsPrefix) {
  const Command program = {Program("allocators/private_malloc")};
  EXPECT_EQ(FunctionsWithSites(Trace({}, program)), Names{"malloc_49"});
  EXPECT_EQ(FunctionsWithSites(Trace({"--symbols-prefix", "app_"}, program)), Names{"private_48"});
}

TEST(Overrides, Obj) {
  const TempDir dir;
  const Command program = {Make({"", {"gcc"}, kJemalloc.libraries}, "private_malloc.c", dir)};
  for (const char* name :
       {"jemalloc", "libjemalloc.so.2", "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"}) {
    EXPECT_EQ(FunctionsWithSites(Trace({"--obj", name}, program)), Names{"malloc_49"}) << name;
  }
  EXPECT_THAT(FunctionsWithSites(Trace({"--obj", "c"}, program)), IsEmpty());
}

void ExpectNoAllocator(const Report& report, const std::string& reason) {
  EXPECT_EQ(report.status, 125) << report.err;
  EXPECT_EQ(report.process()["coverage"], "counters");
  EXPECT_THAT(report.process()["coverage_reason"].dump(), HasSubstr(reason));
  EXPECT_THAT(report.err + report.out, HasSubstr(reason));
}

TEST(NoAllocator, WhereTheOverridesPoint) {
  ExpectNoAllocator(Trace({"--obj", "libabsent.so"}, {"true"}), "libabsent.so");
  ExpectNoAllocator(Trace({"--symbols-prefix", "absent_"}, {"true"}), "absent_");
}

TEST(NoAllocator, InAStrippedStaticProgram) {
  const TempDir dir;
  const std::string program =
      Compile({"g++", "-static", "-s"}, "names/billing.cc", dir / "program");
  const Report report = Trace({}, {program});
  EXPECT_EQ(report.out, "ready\ndone\n");
  ExpectNoAllocator(report, "no allocator found");

  Child target({program});
  target.AwaitOutput("ready");
  const Outcome attached = Execute({Mlbpf(), "attach", std::to_string(target.pid())});
  EXPECT_EQ(attached.status, 125);
  EXPECT_THAT(attached.err + attached.out, HasSubstr("no allocator found"));
  EXPECT_EQ(target.Wait().status, 0);
}

TEST(NoAllocator, InAGoProgram) {
  const std::string root = UnpackedPackages("go", {"shfmt"});
  ExpectNoAllocator(Trace({}, {root + "/usr/bin/shfmt", "--version"}), "written in Go");
}

TEST(UnreadableAllocator, IsNamedAsAGapInTheCoverage) {
  const TempDir scratch;
  const std::string library = scratch / "libprivate.so";
  RunTool({"cp", "-L", "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2", library});
  Child target({"env", "LD_PRELOAD=" + library, Program("core/steady")});
  target.AwaitStep();
  RunTool({"chmod", "0", library});
  const Outcome outcome =
      Execute({"setpriv", "--bounding-set=-dac_override,-dac_read_search", Mlbpf(), "attach",
               absl::StrCat(target.pid()), "--duration", "100ms"});
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr(library + " cannot be read"));
}

}  // namespace
}  // namespace mlbpf::test::allocators_test
