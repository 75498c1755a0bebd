// Names frames that were recorded on another machine or on another day, from copies of its files.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "base/fd.h"
#include "symbolizer/names/symbolizer.h"

namespace mlbpf {

class BoardSymbolizer {
 public:
  // `sysroot` holds the files at their paths, and may be empty. `complain` hears once of each file
  // that is refused or missing.
  BoardSymbolizer(const SymbolizerOptions& options, std::string sysroot,
                  std::function<void(const std::string&)> complain);

  // It leaves alone the frames that have a line.
  void Name(std::span<const std::shared_ptr<Frame>> frames);

 private:
  struct Copy {
    Fd file;  // Invalid if there is none.
    std::map<uint64_t, std::vector<Location>> names;
  };

  Copy& CopyOf(const Module& module);
  absl::StatusOr<Fd> Find(const Module& module);

  const std::vector<std::string> debug_dirs_;
  const bool asks_debuginfod_;
  const std::string sysroot_;
  const Fd root_;
  const std::function<void(const std::string&)> complain_;
  ConfinedSymbolizer symbolizer_;
  std::map<std::pair<std::string, std::string>, Copy> copies_;
};

}  // namespace mlbpf
