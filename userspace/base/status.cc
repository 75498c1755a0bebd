#include "base/status.h"

#include <cerrno>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace mlbpf {
namespace {
constexpr char kHintKey[] = "mlbpf/hint";
}  // namespace

absl::Status ErrnoError(std::string_view what, int error) {
  const absl::Status status = absl::ErrnoToStatus(error, std::string(what));
  // That code is kept for what a user typed wrongly.
  return absl::IsInvalidArgument(status) ? absl::FailedPreconditionError(status.message()) : status;
}

absl::Status ErrnoError(std::string_view what) { return ErrnoError(what, errno); }

absl::Status WithHint(absl::Status status, std::string_view hint) {
  if (!hint.empty()) status.SetPayload(kHintKey, absl::Cord(std::string(hint)));
  return status;
}

std::string HintOf(const absl::Status& status) {
  return std::string(status.GetPayload(kHintKey).value_or(absl::Cord()));
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return WithHint({status.code(), absl::StrCat(std::string(context), ": ", status.message())},
                  HintOf(status));
}

}  // namespace mlbpf
