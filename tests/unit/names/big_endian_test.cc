#include <filesystem>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "symbolizer/names/symbolizer.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {
namespace {

TEST(CrossCompiledBigEndianMips, EveryInstructionIsNamedAsAddr2lineDoes) {
  for (const char* dwarf : {"-gdwarf-4", "-gdwarf-5"}) {
    const test::TempDir scratch;
    const std::string path = test::Compile({"mips-linux-gnu-gcc", dwarf, "-shared", "-fPIC"},
                                           "boards/router/libpackets.c", scratch / "library");
    const Fd file = OpenFile(path, O_RDONLY).value();
    ConfinedSymbolizer symbolizer({});
    const SymbolQuery query = {
        .names = {"copy_header", "keep_route", "overrun_name", "free_twice"}};
    int compared = 0;
    const ElfSummary summary = symbolizer.Summarize(file.get(), query).value();
    for (const ElfSymbol& symbol : summary.symbols) {
      std::vector<uint64_t> addresses;
      test::Command oracle = {"mips-linux-gnu-addr2line", "-fie", path};
      for (uint64_t address = symbol.address; address < symbol.address + symbol.size;
           address += 4) {
        addresses.push_back(address);
        oracle.push_back(absl::StrCat(absl::Hex(address)));
      }
      std::vector<std::string> expected = test::RunTool(oracle);
      for (std::string& line : expected) {
        line = std::filesystem::path(line.substr(0, line.find(" (discr"))).lexically_normal();
      }
      std::vector<std::string> ours;
      const auto names = symbolizer.NameCode({file.get(), -1, path}, addresses).value();
      for (const std::vector<Location>& chain : names) {
        for (const Location& place : chain) {
          ours.push_back(place.function);
          ours.push_back(absl::StrCat(place.file, ":", place.line));
        }
      }
      EXPECT_EQ(ours, expected) << dwarf;
      compared += std::ssize(addresses);
    }
    EXPECT_GT(compared, 80);
  }
}

}  // namespace
}  // namespace mlbpf
