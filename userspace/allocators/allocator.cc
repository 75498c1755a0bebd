#include "allocators/allocator.h"

#include <algorithm>
#include <filesystem>

namespace mlbpf {

// Each of these is in the file of its name.
Allocator Jemalloc();
Allocator Tcmalloc();
Allocator Mimalloc();
Allocator Tbb();
Allocator Scudo();
Allocator Glibc();
Allocator Musl();
Allocator CustomAllocator();

const std::vector<Allocator>& Allocators() {
  static const std::vector<Allocator> kAllocators = {
      Jemalloc(), Tcmalloc(), Mimalloc(), Tbb(), Scudo(), Glibc(), Musl(), CustomAllocator()};
  return kAllocators;
}

const Allocator& AllocatorNamed(const std::string& name) {
  return *std::ranges::find(Allocators(), name, &Allocator::name);
}

// A static function that happens to be called malloc is no allocator, unless other signs say so.
bool HasSignature(const ObjectFile& file, const Allocator& allocator, const std::string& prefix,
                  bool must_be_global) {
  const auto is_defined = [&](const std::string& name) {
    const ElfSymbol* symbol = file.Symbol(prefix + name);
    return symbol != nullptr && (symbol->global || !must_be_global);
  };
  return std::ranges::all_of(allocator.signature, [&](const std::vector<std::string>& group) {
    return std::ranges::any_of(group, is_defined);
  });
}

bool IsOwnLibrary(const ObjectFile& file, const Allocator& allocator) {
  const std::string& soname = file.summary().soname;
  const std::string name =
      soname.empty() ? std::filesystem::path(file.path()).filename().string() : soname;
  return !allocator.library.empty() && name.find(allocator.library) != std::string::npos;
}

}  // namespace mlbpf
