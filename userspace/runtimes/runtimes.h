// The runtimes that keep memory in a way of their own, and what a report says of each.
#pragma once

#include <string>
#include <vector>

#include "target/code_map.h"
#include "target/object_file.h"

namespace mlbpf {

// The symbols that the functions below need to have been looked up.
std::vector<std::string> RuntimeSymbols();

// Such as "the Java heap". Empty unless the file is a runtime that maps a heap for itself.
std::string RuntimeMemoryOf(const ObjectFile& file);

struct RuntimeFile {
  std::string name;  // One of model/runtime.h, or empty.
  const LoadedCode* code = nullptr;
};

// The language runtime of a process. Of several, that of the executable counts.
RuntimeFile FindRuntime(const std::vector<LoadedCode>& code);

// It aligns many of its objects by hand, and keeps only the aligned pointer.
bool IsJvm(const ObjectFile& file);
// It calls its copy of mimalloc past the public functions.
bool IsCPython(const ObjectFile& file);
// The variable that sets the options of its leak check. Empty unless it is such a sanitizer.
std::string LeakSanitizerVariable(const ObjectFile& file);
// Before version 2.76, GLib carves its structures from slabs, which keep them all reachable.
bool HasGlibSlices(const ObjectFile& file);

}  // namespace mlbpf
