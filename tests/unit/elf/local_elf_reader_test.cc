#include "symbolizer/elf/local_elf_reader.h"

#include <elf.h>

#include <cstring>
#include <random>
#include <set>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "symbolizer/elf/demangle.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {
namespace {

using test::FileInMemory;
using test::kLibc;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using Places = std::set<std::pair<std::string, uint64_t>>;

constexpr char kLibc32[] = "/lib32/libc.so.6";
constexpr char kLibstdcxx[] = "/usr/lib/x86_64-linux-gnu/libstdc++.so.6";

ElfSummary Summarize(const std::string& path, const SymbolQuery& query = {}) {
  return LocalElfReader().Summarize(OpenFile(path, O_RDONLY)->get(), query).value();
}

std::vector<std::vector<std::string>> Readelf(const std::string& option, const std::string& path) {
  std::vector<std::vector<std::string>> rows;
  for (const std::string& line : test::RunTool({"readelf", "--wide", option, path})) {
    const std::string plain = absl::StrReplaceAll(line, {{"<OS specific>: 10", "UNIQUE"}});
    rows.push_back(absl::StrSplit(plain, ' ', absl::SkipEmpty()));
  }
  return rows;
}

uint64_t Hex(const std::string& text) { return std::stoull(text, nullptr, 16); }
std::string Unversioned(const std::string& name) { return name.substr(0, name.find('@')); }

template <typename T>
Places PlacesOf(const std::vector<T>& items) {
  Places places;
  for (const T& item : items) places.emplace(item.name, item.address);
  return places;
}

TEST(LocalElfReader, SymbolsAgreeWithReadelf) {
  for (const std::string& path :
       test::Command{kLibc, kLibc32, kLibstdcxx, test::BuildPath("mlbpf")}) {
    Places expected;
    for (const auto& row : Readelf("--syms", path)) {
      if (row.size() < 8 || (row[3] != "FUNC" && row[3] != "OBJECT")) continue;
      if (row[6] != "UND" && row[6] != "ABS") expected.emplace(Unversioned(row[7]), Hex(row[1]));
    }
    EXPECT_GT(expected.size(), 1000);
    const std::vector<ElfSymbol> symbols = Summarize(path, {.suffixes = {""}}).symbols;
    EXPECT_EQ(PlacesOf(symbols), expected) << path;
    EXPECT_EQ(symbols.size(), expected.size());
  }
}

TEST(LocalElfReader, ImportsAgreeWithReadelf) {
  for (const char* path : {kLibc, kLibc32, "/bin/ls"}) {
    Places expected;
    for (const auto& row : Readelf("--relocs", path)) {
      if (row.size() >= 5 && (row[2].ends_with("_JUMP_SLOT") || row[2].ends_with("_GLOB_DAT"))) {
        expected.emplace(Unversioned(row[4]), Hex(row[0]));
      }
    }
    EXPECT_GT(expected.size(), 10);
    EXPECT_EQ(PlacesOf(*LocalElfReader().ReadImports(OpenFile(path, O_RDONLY)->get())), expected);
  }
}

TEST(LocalElfReader, HeadersAgreeWithReadelf) {
  for (const char* path : {kLibc, kLibc32}) {
    const ElfSummary summary = Summarize(path);
    EXPECT_EQ(summary.word_size, path == kLibc ? 8 : 4);
    EXPECT_EQ(summary.machine, path == kLibc ? EM_X86_64 : EM_386);
    EXPECT_EQ(summary.soname, "libc.so.6");
    EXPECT_EQ(summary.build_id, test::BuildIdOf(path));
    size_t count = 0;
    for (const auto& row : Readelf("--segments", path)) {
      if (row[0] == "DYNAMIC") {
        EXPECT_EQ(summary.dynamic_address, Hex(row[2]));
      }
      if (row[0] != "LOAD") continue;
      const LoadSegment& segment = summary.segments.at(count++);
      EXPECT_EQ(segment.file_offset, Hex(row[1]));
      EXPECT_EQ(segment.range, (AddressRange{Hex(row[2]), Hex(row[2]) + Hex(row[5])}));
      EXPECT_EQ(segment.file_size, Hex(row[4]));
      EXPECT_EQ(segment.writable, row[6] == "RW");
      EXPECT_EQ(segment.executable, row[7] == "E");
    }
    EXPECT_EQ(count, summary.segments.size());
  }
  EXPECT_TRUE(Summarize("/bin/ls").has_interpreter);
  EXPECT_FALSE(Summarize(kLibstdcxx).has_interpreter);
}

TEST(LocalElfReader, MarksAgreeWithReadelf) {
  std::vector<uint64_t> expected;
  for (const auto& row : Readelf("--notes", kLibstdcxx)) {
    if (row[0] == "Location:") expected.push_back(Hex(row[1]));
  }
  const std::vector<UsdtMark> marks = Summarize(kLibstdcxx).marks;
  ASSERT_EQ(marks.size(), expected.size());
  for (size_t i = 0; i < marks.size(); ++i) {
    EXPECT_EQ(marks[i].address, expected[i]);
    EXPECT_EQ(marks[i].provider, "libstdcxx");
    EXPECT_THAT(marks[i].arguments, testing::StartsWith("8@"));
  }
  EXPECT_THAT(marks, Contains(Field(&UsdtMark::name, "throw")));
}

TEST(LocalElfReader, TheCurrentVersionOfASymbolComesFirst) {
  const std::vector<ElfSymbol> symbols = Summarize(kLibc32, {.names = {"fopen"}}).symbols;
  ASSERT_EQ(symbols.size(), 2);
  for (const auto& row : Readelf("--dyn-syms", kLibc32)) {
    if (!row.back().starts_with("fopen@")) continue;
    EXPECT_EQ(symbols[row.back().starts_with("fopen@@") ? 0 : 1].address, Hex(row[1]));
  }
}

TEST(LocalElfReader, FindsEveryOverloadOfASourceName) {
  const std::vector<ElfSymbol> mangled =
      Summarize(kLibstdcxx, {.names = {"_ZNSt6locale7classicEv"}}).symbols;
  EXPECT_THAT(Summarize(kLibstdcxx, {.source_names = {"std::locale::classic"}}).symbols,
              ElementsAre(Field(&ElfSymbol::address, mangled.at(0).address)));
  EXPECT_EQ(Summarize(kLibstdcxx, {.source_names = {"operator new[]"}}).symbols.size(), 4);
  EXPECT_THAT(*LocalElfReader().ListFunctions(OpenFile(kLibstdcxx, O_RDONLY)->get()),
              Contains("std::locale::classic"));
}

TEST(LocalElfReader, NeedsNoSections) {
  const std::string whole = ReadFile(kLibc).value();
  Elf64_Ehdr header;
  memcpy(&header, whole.data(), sizeof header);
  const std::string cut = whole.substr(0, header.e_shoff + 10);
  const std::string garbled = cut + std::string(whole.size() - cut.size(), '\x7f');
  const SymbolQuery query = {.names = {"malloc", "free"}};
  LocalElfReader reader;
  const UnwindTable table = reader.ReadUnwindTable(FileInMemory(whole).get()).value();
  for (const std::string& bytes : {cut, garbled}) {
    const Fd file = FileInMemory(bytes);
    const ElfSummary summary = reader.Summarize(file.get(), query).value();
    EXPECT_EQ(PlacesOf(summary.symbols), PlacesOf(Summarize(kLibc, query).symbols));
    EXPECT_EQ(summary.build_id, test::BuildIdOf(kLibc));
    EXPECT_EQ(reader.ReadUnwindTable(file.get())->rows, table.rows);
    EXPECT_EQ(lseek(file.get(), 0, SEEK_CUR), bytes.size());
  }
}

TEST(LocalElfReader, SaysWhatIsWrongWithAFile) {
  const auto error = [](const std::string& bytes) {
    return std::string(
        LocalElfReader().Summarize(FileInMemory(bytes).get(), {}).status().message());
  };
  EXPECT_EQ(error(""), "it is not an ELF file");
  EXPECT_EQ(error("#!/bin/sh\n" + std::string(100, '#')), "it is not an ELF file");
  EXPECT_EQ(error(ReadFile(kLibc)->substr(0, 100)), "its ELF headers are truncated or corrupt");
}

TEST(LocalElfReader, DamagedFilesGiveAnErrorOrAnOrderedTable) {
  const std::string whole = ReadFile("/bin/true").value();
  std::mt19937 random(1);
  LocalElfReader reader;
  int tables = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = round % 4 == 0 ? whole.substr(0, 1 + random() % whole.size()) : whole;
    const size_t reach = round % 2 ? bytes.size() : std::min<size_t>(bytes.size(), 4096);
    for (int i = 0; i < 40; ++i) bytes[random() % reach] = static_cast<char>(random());
    const Fd file = FileInMemory(bytes);
    const bool parsed = reader.Summarize(file.get(), {.source_names = {"main"}}).ok();
    EXPECT_EQ(reader.ReadImports(file.get()).ok(), parsed);
    EXPECT_EQ(reader.ListFunctions(file.get()).ok(), parsed);
    const UnwindTable table = reader.ReadUnwindTable(file.get()).value_or(UnwindTable());
    ASSERT_TRUE(std::ranges::is_sorted(table.rows, {}, &UnwindRow::address)) << round;
    tables += !table.rows.empty();
  }
  EXPECT_GT(tables, 1000);
}

TEST(Demangle, ReadsCxxAndRust) {
  EXPECT_EQ(Demangle("_ZN7billing11close_monthEv"), "billing::close_month()");
  EXPECT_EQ(Demangle("_ZN5alloc7raw_vec11finish_grow17h0123456789abcdefE"),
            "alloc::raw_vec::finish_grow");
  EXPECT_EQ(Demangle("f"), "f");
  EXPECT_EQ(SourceName("_ZN12_GLOBAL__N_14nameB5cxx11Ei"), "name");
}

TEST(Demangle, CutsHugeNames) {
  EXPECT_THAT(Demangle(std::string(40000, 'x')),
              testing::AllOf(testing::SizeIs(2051), testing::EndsWith("...")));
}

TEST(Demangle, DropsOnlyTheCompilersSuffixes) {
  EXPECT_EQ(WithoutCloneSuffix("parse.constprop.0.isra.0.cold"), "parse");
  EXPECT_EQ(WithoutCloneSuffix("main.coldStart"), "main.coldStart");
  EXPECT_EQ(WithoutCloneSuffix("_ZN3a..part..bE"), "_ZN3a..part..bE");
}

}  // namespace
}  // namespace mlbpf
