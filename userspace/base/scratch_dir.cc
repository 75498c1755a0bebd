#include "base/scratch_dir.h"

#include <cstdlib>
#include <filesystem>

namespace mlbpf {

absl::StatusOr<ScratchDir> MakeScratchDir() {
  std::error_code missing;
  std::string directory = std::filesystem::temp_directory_path(missing) / "mlbpf-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) return ErrnoError("cannot make " + directory);
  return ScratchDir(new std::string(directory), [](const std::string* path) {
    std::error_code ignored;
    std::filesystem::remove_all(*path, ignored);
    delete path;
  });
}

}  // namespace mlbpf
