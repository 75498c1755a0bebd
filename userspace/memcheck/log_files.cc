#include "memcheck/log_files.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/private_file.h"

namespace mlbpf {

absl::StatusOr<std::string> LogFiles::PathFor(pid_t pid) {
  std::string path;
  for (absl::string_view rest = place_.pattern; !rest.empty();) {
    if (absl::ConsumePrefix(&rest, "%p")) {
      absl::StrAppend(&path, pid);
    } else if (absl::ConsumePrefix(&rest, "%n")) {
      absl::StrAppend(&path, numbers_.try_emplace(pid, numbers_.size() + 1).first->second);
    } else if (const size_t end = rest.find('}');
               absl::StartsWith(rest, "%q{") && end != rest.npos) {
      const std::string name(rest.substr(3, end - 3));
      const char* value = std::getenv(name.c_str());
      if (value == nullptr)
        return absl::InvalidArgumentError(place_.pattern + ": the variable " + name +
                                          " is not set");
      path += value;
      rest.remove_prefix(end + 1);
    } else if (rest[0] != '%' || absl::StartsWith(rest, "%%")) {
      path += rest[0];
      rest.remove_prefix(rest[0] == '%' ? 2 : 1);
    } else {
      return absl::InvalidArgumentError(place_.pattern + ": % must lead p, n, q{NAME} or %");
    }
  }
  return path;
}

absl::Status LogFiles::Write(pid_t pid, std::string_view text) {
  if (place_.pattern.empty()) {
    const std::string name = absl::StrCat("descriptor ", place_.fd);
    if (fcntl(place_.fd, F_GETFD) < 0) return ErrnoError("cannot write to " + name);
    return WithContext(WriteAll(place_.fd, text), name);
  }
  ASSIGN_OR_RETURN(const std::string path, PathFor(pid));
  const auto [entry, is_new] = opened_.try_emplace(path);
  Fd& file = entry->second;
  if (!file.valid()) {
    ASSIGN_OR_RETURN(file, OpenPrivateFile(path, O_WRONLY | O_APPEND | (is_new ? O_TRUNC : 0)));
  }
  absl::Status status = WithContext(WriteAll(file.get(), text), path);
  if (is_new && opened_.size() > 1) file.Reset();
  return status;
}

}  // namespace mlbpf
