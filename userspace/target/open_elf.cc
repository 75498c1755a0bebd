#include "target/open_elf.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string_view>

namespace mlbpf {
namespace {

Fd FindUnder(const Fd& root, const std::string& path, uint64_t flags) {
  open_how how = {.flags = O_PATH | O_CLOEXEC | flags,
                  .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  return Fd(static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
}

// Opening a device or a pipe could block or have effects, so the kind is checked first.
absl::StatusOr<Fd> ReopenIfRegular(const Fd& path_only) {
  struct stat file {};
  if (fstat(path_only.get(), &file) != 0) return ErrnoError("cannot tell its kind");
  if (!S_ISREG(file.st_mode)) return absl::NotFoundError("not a regular file");
  return OpenFile(PathOfFd(path_only.get()), O_RDONLY | O_NONBLOCK);
}

}  // namespace

absl::StatusOr<Fd> OpenElf(const absl::StatusOr<Fd>& path_only) {
  RETURN_IF_ERROR(path_only.status());
  ASSIGN_OR_RETURN(Fd file, ReopenIfRegular(*path_only));
  // Just-in-time compilers keep their code in files too.
  char magic[4] = {};
  if (pread(file.get(), magic, sizeof magic, 0) != sizeof magic ||
      std::string_view(magic, sizeof magic) != "\177ELF") {
    return absl::NotFoundError("not an ELF file");
  }
  return file;
}

absl::StatusOr<Fd> OpenElfUnder(const Fd& root, const std::string& path) {
  return OpenElf(FindUnder(root, path, 0));
}

absl::StatusOr<Fd> OpenRegularUnder(const Fd& root, const std::string& path) {
  return ReopenIfRegular(FindUnder(root, path, O_NOFOLLOW));
}

}  // namespace mlbpf
