// Errors are absl::Status throughout. The message names the cause in one line; a hint says what to
// try next.
//
//   ASSIGN_OR_RETURN(Fd fd, OpenFile(path, O_RDONLY));
//   return WithHint(absl::NotFoundError("no process has pid 7"), "List processes with: ps -e");
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace mlbpf {

// "WHAT: strerror(error)", with the code that matches `error`.
absl::Status ErrnoError(std::string_view what, int error);
// The same for the current errno.
absl::Status ErrnoError(std::string_view what);

absl::Status WithHint(absl::Status status, std::string_view hint);
// Empty if there is none.
std::string HintOf(const absl::Status& status);

// "CONTEXT: message", keeping the code and the hint.
absl::Status WithContext(const absl::Status& status, std::string_view context);

}  // namespace mlbpf

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status status_ = (expression); !status_.ok()) return status_; \
  } while (false)

#define MLBPF_JOIN_INNER(a, b) a##b
#define MLBPF_JOIN(a, b) MLBPF_JOIN_INNER(a, b)
#define MLBPF_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) return result.status();                \
  target = *std::move(result)
#define ASSIGN_OR_RETURN(target, ...) \
  MLBPF_ASSIGN_OR_RETURN(MLBPF_JOIN(result_, __LINE__), target, (__VA_ARGS__))
