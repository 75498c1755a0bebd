// Frames read from prologues, against those that the compiler recorded in .pdr.
#include <algorithm>
#include <array>
#include <cstring>

#include "gtest/gtest.h"
#include "symbolizer/elf/elf_image.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {
namespace {

struct Recorded {
  uint32_t address, saved_registers;
  int32_t highest_slot;
  uint32_t saved_floats, float_slot, size, frame_register, link_register;
};

// A static program holds a good part of the C library.
TEST(CrossCompiledMipsFrames, AgreeWithTheCompilerInAStrippedFile) {
  const test::TempDir scratch;
  const std::string whole =
      test::Compile({"mipsel-linux-gnu-gcc", "-static"}, "overhead/churn.c", scratch / "whole");
  test::RunTool({"mipsel-linux-gnu-strip", "-R", ".pdr", whole, "-o", scratch / "bare"});
  const Fd file = OpenFile(whole, O_RDONLY).value();
  const auto image = ElfImage::Open(file.get()).value();
  const Elf_Data* data = elf_rawdata(image->Section(".pdr")->handle, nullptr);
  std::vector<Recorded> functions(data->d_size / sizeof(Recorded));
  std::memcpy(functions.data(), data->d_buf, functions.size() * sizeof(Recorded));
  std::ranges::sort(functions, {}, &Recorded::address);

  for (const std::string& path : {whole, scratch / "bare"}) {
    const std::vector<UnwindRow> rows =
        LocalElfReader().ReadUnwindTable(OpenFile(path, O_RDONLY)->get()).value().rows;
    int callers = 0;
    int agreeing = 0;
    for (size_t i = 0; i + 1 < functions.size(); ++i) {
      const Recorded& function = functions[i];
      if (function.address == 0 || !(function.saved_registers >> 31)) continue;
      const uint64_t middle = (uint64_t{function.address} + functions[i + 1].address) / 2;
      const UnwindRow row = *--std::ranges::upper_bound(rows, middle, {}, &UnwindRow::address);
      ++callers;
      agreeing += row.cfa_offset == static_cast<int>(function.size) &&
                  row.link_offset == function.highest_slot;
    }
    printf("%d of %d frames agree\n", agreeing, callers);
    EXPECT_GT(callers, 400);
    EXPECT_GE(agreeing * 100, callers * (path == whole ? 99 : 95));
  }
}

}  // namespace
}  // namespace mlbpf
