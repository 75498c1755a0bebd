// What an inventory learns from a process's executable and libraries. It can do without any of
// them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtimes/python.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/code_map.h"
#include "target/object_file.h"

namespace mlbpf {

struct LoadedFile {
  OpenModule module;
  uint64_t bias = 0;
  std::vector<LoadSegment> segments;
  bool is_c_library = false;  // Or the loader.
};

// It holds no pointer into a FileCatalog, so another thread may use it.
struct LoadedFiles {
  std::vector<LoadedFile> files;
  std::vector<std::string> allocators;  // Those that replace the C library's, by their symbols.
  std::string runtime_memory;
  std::string runtime;
  absl::StatusOr<PythonBuild> python = absl::NotFoundError("");
  uint64_t python_int_type = 0;
  uint64_t thread_state_offset = 0;
  bool uses_offsets = false;  // fontconfig holds blocks by their distance from another.
  bool uses_timers = false;
  bool uses_epoll = false;
};

// What the files must have been asked for.
SymbolQuery InventorySymbols();

LoadedFiles DescribeFiles(const std::vector<LoadedCode>& code);

}  // namespace mlbpf
