// Tells one open file from another, and from itself after it was rewritten.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <compare>
#include <cstdint>

namespace mlbpf {

// It stays the same when an upgrade deletes the file.
struct FileIdentity {
  dev_t device = 0;
  ino_t inode = 0;
  off_t size = 0;
  int64_t modified_seconds = 0;
  int64_t modified_nanoseconds = 0;

  auto operator<=>(const FileIdentity&) const = default;
};

// What the kernel has cached, so that a file server that has died keeps nobody waiting. All zero
// for a descriptor that is not open.
inline struct statx CachedAttributes(int fd) {
  struct statx file {};
  statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &file);
  return file;
}

inline FileIdentity Identify(int fd) {
  const struct statx file = CachedAttributes(fd);
  return {makedev(file.stx_dev_major, file.stx_dev_minor), static_cast<ino_t>(file.stx_ino),
          static_cast<off_t>(file.stx_size), file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec};
}

}  // namespace mlbpf
