#include "tests/support/debian_libraries.h"

#include <filesystem>

#include "tests/support/servers.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {

std::string LibraryPathIn(const std::string& root) {
  return root + "/usr/lib/x86_64-linux-gnu:" + root + "/lib/x86_64-linux-gnu";
}

Command OnGlibcOf(const std::string& suite, const std::string& more_path) {
  const std::string root = UnpackedPackages("glibc-" + suite, {"libc6"}, suite);
  const std::string loader = "/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2";
  return {root + (std::filesystem::exists(root + loader) ? "" : "/usr") + loader, "--library-path",
          LibraryPathIn(root) + (more_path.empty() ? "" : ":" + more_path)};
}

std::string MimallocOf(const std::string& suite) {
  const bool is_old = suite == "bookworm";
  return UnpackedPackages("mimalloc-" + suite, {is_old ? "libmimalloc2.0" : "libmimalloc3"},
                          suite) +
         "/usr/lib/x86_64-linux-gnu/libmimalloc.so." + (is_old ? "2" : "3");
}

std::string CompileMimalloc(const std::string& output, const Command& flags) {
  const std::string source =
      UnpackedPackages("mimalloc-source", {"mimalloc"}, "bookworm/source") + "/mimalloc";
  RunTool(Command{"gcc", "-c", "-O1", "-DNDEBUG", "-fPIC", "-ffunction-sections",
                  "-I" + source + "/include", source + "/src/static.c", "-o", output} +
          flags);
  return output;
}

}  // namespace mlbpf::test
