#include "outputs/name_flags.h"

#include <filesystem>
#include <mutex>
#include <set>

#include "app/log.h"

namespace mlbpf {
namespace {

absl::Status CheckDirectory(const std::string& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return absl::OkStatus();
  return absl::InvalidArgumentError(path + " is not a directory");
}

// A service opens a module again and again, and meets modules without end.
void NoteDebugFileError(const absl::Status& error) {
  constexpr size_t kMostNotes = 100;
  static std::mutex mutex;
  static std::set<std::string> noted;
  const std::lock_guard lock(mutex);
  if (noted.size() < kMostNotes && noted.emplace(error.message()).second) {
    Log(Priority::kWarning, {std::string(error.message())});
  }
}

}  // namespace

void AddDebugDirFlag(Flags& flags, SymbolizerOptions* symbols) {
  symbols->on_debug_file_error = NoteDebugFileError;
  flags.Repeated("--debug-dir", "DIR", "Also look for debug files here; may be repeated",
                 [symbols](const std::string& path) {
                   return CheckDirectory(symbols->debug_dirs.emplace_back(path));
                 });
}

void AddBoardFlags(Flags& flags, BoardFlags* board, const char* sysroot_help) {
  flags.Option("--sysroot", "DIR", sysroot_help,
               [board](const std::string& path) { return CheckDirectory(board->sysroot = path); });
  AddDebugDirFlag(flags, &board->symbols);
}

}  // namespace mlbpf
