// Owned file descriptors, and whole reads and writes on them.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"

namespace mlbpf {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~Fd() { Reset(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1);

 private:
  int fd_ = -1;
};

// Always close-on-exec, so that a traced command inherits nothing of ours.
absl::StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode = 0666);

// Leads to the open file itself, even if its own path has since been replaced.
inline std::string PathOfFd(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

// Reads to the end, whatever size the file claims: those in /proc claim none. Past `limit` it
// fails.
absl::StatusOr<std::string> ReadAll(int fd, size_t limit = SIZE_MAX);
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit = SIZE_MAX);

absl::Status WriteAll(int fd, std::string_view bytes);
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace mlbpf
