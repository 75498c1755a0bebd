// What each of valgrind's options does here.
#pragma once

#include <string>

#include "base/status.h"
#include "memcheck/options.h"

namespace mlbpf {

// Takes one word, such as "--leak-check=full". An option that is known but cannot be honoured adds
// a warning, and any other is an error.
absl::Status ApplyMemcheckOption(const std::string& word, MemcheckOptions& options);

// A line for each option that is honoured.
std::string ListMemcheckOptions();

}  // namespace mlbpf
