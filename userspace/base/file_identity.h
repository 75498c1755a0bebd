// Tells one open file from another, and from itself after it was rewritten.
#pragma once

#include <sys/stat.h>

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

// All zero for a descriptor that is not open, which nothing can be read from either.
inline FileIdentity Identify(int fd) {
  struct stat file {};
  fstat(fd, &file);
  return {file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
}

}  // namespace mlbpf
