#include "tests/support/toolchain.h"

#include <sys/mman.h>

#include <stdexcept>

#include "absl/strings/str_split.h"
#include "tests/support/paths.h"

namespace mlbpf::test {

std::vector<std::string> RunTool(const Command& command) {
  const Outcome outcome = Execute(command);
  if (outcome.status != 0) throw std::runtime_error(command[0] + " failed: " + outcome.err);
  return absl::StrSplit(outcome.out, '\n', absl::SkipEmpty());
}

std::string Compile(const Command& compiler, const std::string& source, const std::string& output,
                    const Command& libraries) {
  const std::string programs = SourcePath("tests/programs/");
  // The caller's flags come later, so that they count.
  RunTool(
      Command{compiler[0], "-O2"} + Command(compiler.begin() + 1, compiler.end()) +
      Command{"-fno-builtin", "-D_GNU_SOURCE", "-I" + programs, programs + source, "-o", output} +
      libraries);
  return output;
}

std::string BuildIdOf(const std::string& path) {
  for (const std::string& line : RunTool({"readelf", "--notes", path})) {
    if (line.find("Build ID: ") != line.npos) return line.substr(line.rfind(' ') + 1);
  }
  return "";
}

Fd FileInMemory(const std::string& bytes) {
  Fd file(memfd_create("test", MFD_CLOEXEC));
  if (!WriteAll(file.get(), bytes).ok()) throw std::runtime_error("cannot fill a file in memory");
  return file;
}

}  // namespace mlbpf::test
