#include "symbolizer/names/debug_search.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"

namespace mlbpf {
namespace {

constexpr char kSystemDebugDir[] = "/usr/lib/debug";

std::string Directory(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == path.npos ? "." : path.substr(0, slash);
}

std::string FileName(const std::string& path) { return std::filesystem::path(path).filename(); }

}  // namespace

std::vector<DebugPath> DebugFilePaths(const WantedFile& wanted, const std::string& referrer,
                                      int target_root_fd,
                                      const std::vector<std::string>& debug_dirs) {
  const std::string& id = wanted.build_id;
  const std::string& name = wanted.name;
  const std::string beside = Directory(referrer);
  std::vector<DebugPath> paths;
  const auto add_tree = [&](int root, const std::string& tree) {
    if (id.size() > 2) {
      paths.push_back(
          {root, absl::StrCat(tree, "/.build-id/", id.substr(0, 2), "/", id.substr(2), ".debug")});
    }
    if (!name.empty()) paths.push_back({root, absl::StrCat(tree, "/", beside, "/", name)});
  };
  const auto add_root = [&](int root) {
    add_tree(root, kSystemDebugDir);
    if (name.starts_with('/')) {
      paths.push_back({root, name});
    } else if (!name.empty()) {
      paths.push_back({root, absl::StrCat(beside, "/", name)});
      paths.push_back({root, absl::StrCat(beside, "/.debug/", name)});
    }
  };

  if (target_root_fd >= 0) add_root(target_root_fd);
  add_root(-1);
  for (const std::string& tree : debug_dirs) {
    add_tree(-1, tree);
    // An unpacked package of debug files.
    add_tree(-1, tree + kSystemDebugDir);
    // Debug files in one flat directory, or the binaries as they were before stripping.
    for (const std::string& file :
         {FileName(name), FileName(referrer) + ".debug", FileName(referrer)}) {
      if (!file.empty()) paths.push_back({-1, absl::StrCat(tree, "/", file)});
    }
  }
  return paths;
}

std::vector<DebugPath> SplitUnitPaths(const WantedUnit& unit, const std::string& module,
                                      int target_root_fd,
                                      const std::vector<std::string>& debug_dirs) {
  std::vector<DebugPath> paths;
  for (const std::string& name : {FileName(module) + ".dwp", unit.path, FileName(unit.path)}) {
    std::ranges::copy(DebugFilePaths({.name = name}, module, target_root_fd, debug_dirs),
                      std::back_inserter(paths));
  }
  return paths;
}

absl::StatusOr<Fd> OpenDebugFile(const DebugPath& place) {
  // Merely opening a device or a FIFO can act or block, so look first.
  const bool confined = place.root_fd >= 0;
  open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  if (confined) how.resolve |= RESOLVE_IN_ROOT;
  const Fd found(static_cast<int>(syscall(SYS_openat2, confined ? place.root_fd : AT_FDCWD,
                                          place.path.c_str(), &how, sizeof how)));
  struct stat file {};
  if (!found.valid() || fstat(found.get(), &file) != 0) {
    // These say that the name leads to no file that may be used.
    const bool absent = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG ||
                        errno == ELOOP || errno == EXDEV;
    return ErrnoError("cannot look for the debug file " + place.path, absent ? ENOENT : errno);
  }
  if (!S_ISREG(file.st_mode) || file.st_size == 0) {
    return absl::NotFoundError(place.path + " is not a file with contents");
  }
  Fd opened(open(PathOfFd(found.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!opened.valid()) return ErrnoError("cannot open the debug file " + place.path);
  return opened;
}

}  // namespace mlbpf
