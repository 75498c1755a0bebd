// Finds the executable and the libraries of a core's process, which hold its constants and symbols.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "target/code_map.h"
#include "target/core_target.h"
#include "target/file_catalog.h"

namespace mlbpf {

struct CoreModules {
  std::string exe;
  std::vector<LoadedCode>
      code;  // One entry for each file, of which only the bias and the file are set.
  std::vector<std::string>
      missing;  // The programs and libraries that are absent, or of another build.
};

// `root` is the directory that stands for the process's "/". A file may also lie at its top.
CoreModules FindCoreModules(CoreTarget& target, const std::shared_ptr<const Fd>& root,
                            FileCatalog& files);

}  // namespace mlbpf
