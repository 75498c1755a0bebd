#include "cli/name_flags.h"

#include <filesystem>

namespace mlbpf {
namespace {

absl::Status CheckDirectory(const std::string& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return absl::OkStatus();
  return absl::InvalidArgumentError(path + " is not a directory");
}

}  // namespace

void AddDebugDirFlag(Flags& flags, SymbolizerOptions* symbols) {
  flags.Repeated("--debug-dir", "DIR", "Also look for debug files here; may be repeated",
                 [symbols](const std::string& path) {
                   return CheckDirectory(symbols->debug_dirs.emplace_back(path));
                 });
}

void AddBoardFlags(Flags& flags, BoardFlags* board) {
  flags.Option("--sysroot", "DIR", "A copy of the files of the board that an agent ran on",
               [board](const std::string& path) { return CheckDirectory(board->sysroot = path); });
  AddDebugDirFlag(flags, &board->symbols);
}

}  // namespace mlbpf
