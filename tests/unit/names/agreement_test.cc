// Names of random calls in real code, against llvm-symbolizer's.

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "symbolizer/elf/demangle.h"
#include "symbolizer/names/symbolizer.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {
namespace {

using test::Command;
using test::RunTool;

constexpr size_t kAddresses = 2000;

class Functions {
 public:
  explicit Functions(const std::string& symbol_file) {
    for (const std::string& line : RunTool({"nm", "--defined-only", "--print-size", symbol_file})) {
      const std::vector<std::string> words = absl::StrSplit(line, ' ');
      if (words.size() != 4 || words[2].find_first_of("tTWi") != 0) continue;
      const uint64_t start = std::stoull(words[0], nullptr, 16);
      names_[{start, start + std::stoull(words[1], nullptr, 16)}].insert(Readable(words[3]));
    }
  }

  // The oracle is asked for mangled names, because its demangler spaces them differently.
  static std::string Readable(const std::string& symbol) {
    return Demangle(WithoutCloneSuffix(symbol.substr(0, symbol.find('@'))));
  }

  std::vector<uint64_t> Sample() const {
    std::vector<uint64_t> all;
    for (const auto& [range, names] : names_) {
      for (uint64_t address = range.start; address < range.end; ++address) all.push_back(address);
    }
    std::vector<uint64_t> sample;
    std::ranges::sample(all, std::back_inserter(sample), kAddresses, std::mt19937(1));
    return sample;
  }

  bool AreAliases(const std::string& one, const std::string& other) const {
    return std::ranges::any_of(names_, [&](const auto& function) {
      return function.second.contains(one) && function.second.contains(other);
    });
  }

 private:
  std::map<AddressRange, std::set<std::string>> names_;
};

// LLVM 14 repeats a relative compilation directory, as in "./malloc/./malloc/arena.c".
std::string NormalPath(std::string path) {
  const size_t repeat = path.find("/./");
  if (repeat != path.npos && path.substr(repeat + 1).starts_with(path.substr(0, repeat + 1))) {
    path.erase(0, repeat + 1);
  }
  return std::filesystem::path(path).lexically_normal();
}

std::string Describe(const std::vector<Location>& chain) {
  std::string text;
  for (const Location& at : chain)
    absl::StrAppend(&text, "  ", at.function, " ", at.file, ":", at.line, "\n");
  return text;
}

void ExpectAgreement(const std::string& path, const std::string& symbol_file) {
  const Functions functions(symbol_file);
  const std::vector<uint64_t> addresses = functions.Sample();
  ASSERT_EQ(addresses.size(), kAddresses);
  Command oracle = {"llvm-symbolizer", "--output-style=JSON", "--no-demangle",
                    "--obj=" + symbol_file};
  for (const uint64_t address : addresses) oracle.push_back(std::to_string(address));
  const auto answers = nlohmann::json::parse(RunTool(oracle).at(0));

  const Fd file = OpenFile(path, O_RDONLY).value();
  const auto names = ConfinedSymbolizer({}).NameCode({file.get(), -1, path}, addresses).value();
  size_t agreed = 0;
  size_t inlined = 0;
  std::string differences;
  for (size_t i = 0; i < kAddresses; ++i) {
    std::vector<Location> expected;
    for (const auto& frame : answers[i]["Symbol"]) {
      expected.push_back({Functions::Readable(frame["FunctionName"]), NormalPath(frame["FileName"]),
                          frame["Line"]});
    }
    inlined += expected.size() > 1;
    if (!names[i].empty() && expected != names[i] &&
        functions.AreAliases(expected.back().function, names[i].back().function)) {
      expected.back().function = names[i].back().function;
    }
    if (expected == names[i]) {
      ++agreed;
    } else if (differences.size() < 4000) {
      absl::StrAppend(&differences, absl::Hex(addresses[i]), " should be\n", Describe(expected),
                      "but is\n", Describe(names[i]));
    }
  }
  std::cout << agreed << " of " << kAddresses << " agree\n";
  EXPECT_GE(agreed, kAddresses * 99 / 100) << differences;
  EXPECT_GT(inlined, kAddresses / 10);
}

void ExpectAgreementWhenBuiltBy(const Command& compiler) {
  const test::TempDir dir;
  const std::string program = test::Compile(compiler, "names/templates.cc", dir / "program");
  ExpectAgreement(program, program);
}

TEST(Agreement, Libc) {
  const std::string id = test::BuildIdOf(test::kLibc);
  ExpectAgreement(test::kLibc,
                  "/usr/lib/debug/.build-id/" + id.substr(0, 2) + "/" + id.substr(2) + ".debug");
}

TEST(Agreement, GccDwarf5) { ExpectAgreementWhenBuiltBy({"g++", "-gdwarf-5"}); }
TEST(Agreement, GccDwarf4) { ExpectAgreementWhenBuiltBy({"g++", "-gdwarf-4", "-gz"}); }
TEST(Agreement, Gcc32Bit) {
  ExpectAgreementWhenBuiltBy({"g++", "-g", "-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"});
}
TEST(Agreement, ClangDwarf5) { ExpectAgreementWhenBuiltBy({"clang++", "-std=c++17", "-gdwarf-5"}); }
TEST(Agreement, ClangDwarf4) { ExpectAgreementWhenBuiltBy({"clang++", "-std=c++17", "-gdwarf-4"}); }

}  // namespace
}  // namespace mlbpf
