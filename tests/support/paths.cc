#include "tests/support/paths.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace mlbpf::test {
namespace {

// No test leaves anything in the machine's own cache.
[[maybe_unused]] const int kCacheIsSet = setenv("MLBPF_CACHE_DIR", MLBPF_BUILD_DIR "/cache", 1);

}  // namespace

std::string SourcePath(const std::string& relative) { return MLBPF_SOURCE_DIR "/" + relative; }

std::string BuildPath(const std::string& relative) { return MLBPF_BUILD_DIR "/" + relative; }

int LineOf(const std::string& source, const std::string& tag) {
  std::ifstream file(SourcePath("tests/programs/" + source));
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (line.ends_with("// @" + tag) || line.ends_with("# @" + tag)) return number;
  }
  throw std::runtime_error(source + " has no line tagged @" + tag);
}

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "mlbpf-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace mlbpf::test
