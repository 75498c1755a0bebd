// Gives names to addresses of a file. This one knows none, which is all that a board needs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file_identity.h"
#include "base/status.h"
#include "model/stack.h"

namespace mlbpf {

// Borrows its descriptors.
struct ModuleFile {
  int fd = -1;
  int root_fd = -1;  // The target's root directory, or -1.
  std::string path;  // As the target saw it.
};

struct DataSymbol {
  std::string name;
  uint64_t offset = 0;  // From the variable's start.
};

struct Variable {
  std::string name;
  uint64_t address = 0;
  uint64_t size = 0;
};

class Symbolizer {
 public:
  virtual ~Symbolizer() = default;

  // For each address, its locations innermost first, or none. Give a return address less one.
  virtual absl::StatusOr<std::vector<std::vector<Location>>> NameCode(
      const ModuleFile&, const std::vector<uint64_t>& elf_addresses) {
    return std::vector<std::vector<Location>>(elf_addresses.size());
  }
  // The variable that holds the address.
  virtual absl::StatusOr<std::optional<DataSymbol>> NameData(const ModuleFile&, uint64_t) {
    return std::nullopt;
  }
  // Those that have a size, ascending and disjoint, with names that are still mangled.
  virtual absl::StatusOr<std::vector<Variable>> ListVariables(const ModuleFile&) {
    return std::vector<Variable>();
  }
  virtual absl::StatusOr<std::vector<std::string>> Demangle(
      const std::vector<std::string>& symbols) {
    return symbols;
  }
  // Lets go of the file and of its debug files.
  virtual void Forget(const FileIdentity&) {}
  // Makes the calls that are under way on other threads fail at once, and all later ones.
  virtual void Cancel() {}
};

}  // namespace mlbpf
