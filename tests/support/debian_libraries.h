// Libraries of other Debian releases, unpacked under the build directory.
//
//   Trace({}, OnGlibcOf("sid") + Command{Program("proofs/healthy")});
#pragma once

#include <string>

#include "tests/support/child.h"

namespace mlbpf::test {

// Debian 11, 12, 13 and unstable.
inline constexpr const char* kDebianSuites[] = {"bullseye", "bookworm", "trixie", "sid"};

// The folders with libraries among unpacked packages, as LD_LIBRARY_PATH lists them.
std::string LibraryPathIn(const std::string& root);

// It goes before the path of a program. Other libraries are looked for in `more_path`, and then in
// the system.
Command OnGlibcOf(const std::string& suite, const std::string& more_path = "");

// The path of the shared library.
std::string MimallocOf(const std::string& suite);

// All of mimalloc as one object file, in `output`.
std::string CompileMimalloc(const std::string& output, const Command& flags = {});

}  // namespace mlbpf::test
