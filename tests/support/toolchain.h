// For tests that need a program built or taken apart in a way of their own.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "tests/support/child.h"

namespace mlbpf::test {

inline constexpr char kLibc[] = "/lib/x86_64-linux-gnu/libc.so.6";

// Gives the lines of standard output. Throws unless the command succeeds.
std::vector<std::string> RunTool(const Command& command);

// Compile({"gcc", "-static"}, "names/realigned.c", dir / "program") gives the output's path.
std::string Compile(const Command& compiler, const std::string& source, const std::string& output,
                    const Command& libraries = {});

// As readelf prints it.
std::string BuildIdOf(const std::string& path);

Fd FileInMemory(const std::string& bytes);

}  // namespace mlbpf::test
