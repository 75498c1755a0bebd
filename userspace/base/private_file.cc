#include "base/private_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <tuple>

#include "absl/strings/numbers.h"

namespace mlbpf {
namespace {

constexpr mode_t kOwnerOnly = 0600;
constexpr int kMaxLinks = 40;  // As in the kernel.

struct SudoCaller {
  uid_t user = 0;
  gid_t group = 0;
};

std::optional<SudoCaller> FindSudoCaller() {
  const char* user = std::getenv("SUDO_UID");
  const char* group = std::getenv("SUDO_GID");
  SudoCaller caller;
  if (geteuid() != 0 || user == nullptr || !absl::SimpleAtoi(user, &caller.user)) return {};
  if (group == nullptr || !absl::SimpleAtoi(group, &caller.group)) caller.group = getegid();
  return caller;
}

bool IsOurUser(uid_t user) {
  return user == 0 || user == geteuid() || user == FindSudoCaller().value_or(SudoCaller()).user;
}

bool FindForeignLink(const std::filesystem::path& path, int& links_left) {
  std::filesystem::path walked;
  for (const std::filesystem::path& name : path) {
    walked /= name;
    struct stat file {};
    if (lstat(walked.c_str(), &file) != 0 || !S_ISLNK(file.st_mode)) continue;
    std::error_code error;
    if (!IsOurUser(file.st_uid) || --links_left < 0 ||
        FindForeignLink(walked.parent_path() / read_symlink(walked, error), links_left)) {
      return true;
    }
  }
  return false;
}

// O_EXCL follows no link, so this finds the missing file that a link names.
std::string EndOfLinks(std::filesystem::path path) {
  std::error_code error;
  for (int links = 0; links < kMaxLinks && is_symlink(path, error); ++links) {
    path = path.parent_path() / read_symlink(path, error);
  }
  return path;
}

}  // namespace

bool FollowsForeignLink(const std::string& path) {
  int links_left = kMaxLinks;
  return FindForeignLink(path, links_left);
}

Fd CreatePrivately(const std::string& path, int flags, const FileAccess& file_access) {
  flags |= O_CLOEXEC;
  struct stat existing {};
  if (stat(path.c_str(), &existing) == 0) {
    // With O_CREAT the kernel refuses a file that another user has planted in /tmp. It would also
    // refuse root the one that an earlier command gave to sudo's caller.
    const int create = IsOurUser(existing.st_uid) && !(flags & O_EXCL) ? 0 : O_CREAT;
    return Fd(open(path.c_str(), flags | create, kOwnerOnly));
  }
  if (FollowsForeignLink(path)) return Fd(open(path.c_str(), flags | O_CREAT, kOwnerOnly));
  const std::string missing = flags & O_EXCL ? path : EndOfLinks(path);
  Fd file(open(missing.c_str(), flags | O_CREAT | O_EXCL, kOwnerOnly));
  if (!file.valid())
    return errno == EEXIST ? Fd(open(path.c_str(), flags | O_CREAT, kOwnerOnly)) : Fd();
  // Where a file system refuses these, as FAT does, the file is as private as it can be.
  fchmod(file.get(), kOwnerOnly);
  if (const std::optional<SudoCaller> caller = FindSudoCaller();
      caller && !file_access.is_service) {
    std::ignore = fchown(file.get(), caller->user, caller->group);
  }
  return file;
}

absl::StatusOr<Fd> OpenPrivateFile(const std::string& path, int flags,
                                   const FileAccess& file_access) {
  Fd file = CreatePrivately(path, flags, file_access);
  if (!file.valid()) return ErrnoError("cannot open " + path);
  if (file_access.is_service) RETURN_IF_ERROR(ShareWithGroup(path, file_access.group));
  return file;
}

absl::Status WritePrivateFile(const std::string& path, std::string_view bytes,
                              const FileAccess& file_access) {
  ASSIGN_OR_RETURN(const Fd file, OpenPrivateFile(path, O_WRONLY | O_TRUNC, file_access));
  return WithContext(WriteAll(file.get(), bytes), path);
}

absl::Status ShareWithGroup(const std::string& path, std::optional<gid_t> group) {
  const Fd handle(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat file {};
  if (fstat(handle.get(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
      FollowsForeignLink(path)) {
    return absl::OkStatus();
  }
  const std::string same = PathOfFd(handle.get());
  // In this order, so that the file's earlier group never has the new mode.
  if (group && chown(same.c_str(), -1, *group) != 0) {
    return ErrnoError("cannot give " + path + " to the group of readers");
  }
  if (chmod(same.c_str(), group ? kOwnerOnly | S_IRGRP : kOwnerOnly) != 0) {
    return ErrnoError("cannot set the mode of " + path);
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
