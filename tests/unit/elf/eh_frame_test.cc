#include <sys/auxv.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {
namespace {

using test::RunTool;
using ::testing::Contains;

UnwindTable TableOf(const std::string& path) {
  return LocalElfReader().ReadUnwindTable(OpenFile(path, O_RDONLY)->get()).value();
}

UnwindRow RowAt(const UnwindTable& table, uint64_t address) {
  const auto after = std::ranges::upper_bound(table.rows, address, {}, &UnwindRow::address);
  UnwindRow row = after == table.rows.begin() ? UnwindRow() : *std::prev(after);
  row.address = 0;
  return row;
}

std::vector<int> OffsetsOf(const UnwindTable& table, CfaRule rule) {
  std::vector<int> offsets;
  for (const UnwindRow& row : table.rows) {
    if (row.rule == rule) offsets.push_back(row.cfa_offset);
  }
  return offsets;
}

// One of readelf's rows, by column: {"CFA": "rsp+16", "rbp": "c-16", "ra": "c-8"}. Nothing for an
// expression, which readelf does not spell out.
std::optional<UnwindRow> Interpret(std::map<std::string, std::string> cells) {
  const std::string& cfa = cells["CFA"];
  if (cells["ra"] == "u") return UnwindRow{.rule = CfaRule::kOutermost};
  if (cfa == "exp") return std::nullopt;
  const bool narrow = cfa.starts_with('e');
  const std::string& fp = cells[narrow ? "ebp" : "rbp"];
  const std::string base = cfa.substr(1, 2);
  if ((base != "sp" && base != "bp") || cells["ra"] != (narrow ? "c-4" : "c-8")) return UnwindRow();
  if (!fp.empty() && fp != "u" && fp != "s" && !fp.starts_with('c')) return UnwindRow();
  return MakeRow(base == "sp" ? CfaRule::kStackPointer : CfaRule::kFramePointer,
                 std::stoi(cfa.substr(3)),
                 static_cast<int16_t>(fp.starts_with('c') ? std::stoi(fp.substr(1)) : 0));
}

void ExpectAgreesWithReadelf(const std::string& path, int at_least) {
  const UnwindTable table = TableOf(path);
  std::vector<AddressRange> functions;
  std::vector<std::string> columns;
  bool in_function = false;
  int compared = 0;
  for (const std::string& line :
       RunTool({"readelf", "--debug-dump=frames-interp,no-follow-links", path})) {
    std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    std::erase_if(words, [](const std::string& word) { return word.starts_with('('); });
    if (const size_t pc = line.find("pc="); pc != line.npos) {
      functions.push_back({std::stoull(line.substr(pc + 3), nullptr, 16),
                           std::stoull(line.substr(line.find("..") + 2), nullptr, 16)});
      in_function = true;
    } else if (line.find("CIE") != line.npos || line.find("ZERO") != line.npos) {
      in_function = false;
    } else if (words[0] == "LOC") {
      columns = words;
    } else if (in_function && words.size() == columns.size()) {
      std::map<std::string, std::string> cells;
      for (size_t i = 0; i < words.size(); ++i) cells[columns[i]] = words[i];
      const uint64_t address = std::stoull(words[0], nullptr, 16);
      const std::optional<UnwindRow> expected = Interpret(cells);
      if (!expected || !functions.back().Contains(address)) continue;
      ASSERT_EQ(RowAt(table, address), *expected) << path << ": " << line;
      ++compared;
    }
  }
  EXPECT_GE(compared, at_least);
  std::erase_if(functions, [](AddressRange function) { return function.size() == 0; });
  std::ranges::sort(functions);
  EXPECT_EQ(table.functions, functions);

  ASSERT_EQ(table.rows.back().rule, CfaRule::kUnknown);
  for (size_t i = 1; i < table.rows.size(); ++i) {
    ASSERT_LT(table.rows[i - 1].address, table.rows[i].address);
  }
  for (size_t i = 1; i < functions.size(); ++i) {
    if (functions[i - 1].end >= functions[i].start) continue;
    const CfaRule in_gap = RowAt(table, functions[i - 1].end).rule;
    ASSERT_TRUE(in_gap == CfaRule::kUnknown || in_gap == CfaRule::kOutermost);
  }
}

TEST(EhFrame, LibcAgreesWithReadelf) { ExpectAgreesWithReadelf(test::kLibc, 20000); }

TEST(EhFrame, Libc32AgreesWithReadelf) { ExpectAgreesWithReadelf("/lib32/libc.so.6", 20000); }

TEST(EhFrame, CodeWithExceptionsAgreesWithReadelf) {
  ExpectAgreesWithReadelf("/usr/lib/x86_64-linux-gnu/libstdc++.so.6", 20000);
}

TEST(EhFrame, StaticProgramWithoutAnIndexAgreesWithReadelf) {
  const test::TempDir dir;
  const std::string program = test::Compile({"gcc", "-static", "-Wl,--no-eh-frame-hdr"},
                                            "names/realigned.c", dir / "program");
  ExpectAgreesWithReadelf(program, 5000);
}

TEST(EhFrame, VdsoAgreesWithReadelf) {
  const uint64_t start = getauxval(AT_SYSINFO_EHDR);
  std::ifstream maps("/proc/self/maps");
  std::string line;
  while (std::getline(maps, line) && !line.ends_with("[vdso]")) continue;
  const uint64_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
  const Fd image = test::FileInMemory({reinterpret_cast<const char*>(start), end - start});
  ExpectAgreesWithReadelf(
      "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(image.get()), 10);
}

// The kernel's ucontext has 40 bytes before the registers, of which the stack pointer is the 16th.
TEST(EhFrame, FindsTheSignalTrampoline) {
  EXPECT_THAT(OffsetsOf(TableOf(test::kLibc), CfaRule::kSignal), Contains(40 + 15 * 8));
}

TEST(EhFrame, FindsStubsRealignedFramesAndTheOutermostFrame) {
  for (const char* word_size : {"-m64", "-m32"}) {
    SCOPED_TRACE(word_size);
    const test::TempDir dir;
    const UnwindTable table =
        TableOf(test::Compile({"gcc", word_size}, "names/realigned.c", dir / "program"));
    // A stub has pushed its number once its 6-byte jump and 5-byte push are behind it.
    EXPECT_THAT(OffsetsOf(table, CfaRule::kPlt), testing::ElementsAre(11));
    EXPECT_THAT(OffsetsOf(table, CfaRule::kRealigned), Contains(testing::Lt(0)));
    EXPECT_EQ(OffsetsOf(table, CfaRule::kOutermost).size(), 1);
  }
}

TEST(EhFrame, TheLoadersCallOfConstructorsIsOutermost) {
  for (const char* loader : {"/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux.so.2"}) {
    SCOPED_TRACE(loader);
    const std::string header = testing::PrintToString(RunTool({"readelf", "-h", loader}));
    const uint64_t entry =
        std::stoull(header.substr(header.find("0x", header.find("Entry point"))), nullptr, 16);
    const UnwindTable table = TableOf(loader);
    int calls = 0;
    for (const std::string& line :
         RunTool({"objdump", "-d", "--start-address=" + std::to_string(entry),
                  "--stop-address=" + std::to_string(entry + 256), loader})) {
      if (line.find("\tjmp") != line.npos) break;
      if (line.find("\tcall") == line.npos) continue;
      EXPECT_EQ(RowAt(table, std::stoull(line, nullptr, 16) + 4).rule, CfaRule::kOutermost) << line;
      ++calls;
    }
    EXPECT_GE(calls, 2);
  }
}

TEST(EhFrame, RowsStayInOrderAtBothEndsOfTheAddressSpace) {
  for (const char* place : {"-Wl,-Ttext=0", "-Wl,--entry=0xffffffffffffffff"}) {
    SCOPED_TRACE(place);
    const test::TempDir dir;
    const UnwindTable table = TableOf(test::Compile({"gcc", "-nostdlib", "-static", place},
                                                    "names/trampoline.s", dir / "program"));
    EXPECT_TRUE(std::ranges::is_sorted(table.rows, {}, &UnwindRow::address));
    ASSERT_EQ(table.functions.size(), 1);
    EXPECT_EQ(RowAt(table, table.functions[0].start), MakeRow(CfaRule::kSignal, 160));
    EXPECT_EQ(table.rows.back(), UnwindRow{.address = table.functions[0].end});
  }
}

}  // namespace
}  // namespace mlbpf
