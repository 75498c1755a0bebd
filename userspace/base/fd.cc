#include "base/fd.h"

#include <unistd.h>

#include <cerrno>

namespace mlbpf {

void Fd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

absl::StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.valid()) return ErrnoError("cannot open " + path);
  return fd;
}

absl::StatusOr<std::string> ReadAll(int fd, size_t limit) {
  std::string bytes;
  char buffer[1 << 16];
  while (const ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer))) {
    if (size < 0) return ErrnoError("read failed");
    bytes.append(buffer, size);
    if (bytes.size() > limit) {
      return absl::OutOfRangeError("it is larger than " + std::to_string(limit) + " bytes");
    }
  }
  return bytes;
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  absl::StatusOr<std::string> bytes = ReadAll(fd.get(), limit);
  if (!bytes.ok()) return WithContext(bytes.status(), path);
  return bytes;
}

absl::Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (size < 0) return ErrnoError("write failed");
    bytes.remove_prefix(size);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC));
  return WithContext(WriteAll(fd.get(), bytes), path);
}

}  // namespace mlbpf
