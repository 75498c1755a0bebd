#include "target/kernel_held_pointers.h"

#include <cinttypes>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace mlbpf {
namespace {

// Adds the number that `format` finds in each line. A file that is gone holds none.
absl::Status Collect(const absl::StatusOr<std::string>& text, const char* format,
                     std::vector<uint64_t>& words) {
  if (!text.ok()) return absl::IsNotFound(text.status()) ? absl::OkStatus() : text.status();
  for (absl::string_view line : absl::StrSplit(*text, '\n')) {
    uint64_t word = 0;
    if (std::sscanf(std::string(line).c_str(), format, &word) == 1) words.push_back(word);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<KernelHeldPointers> ReadKernelHeldPointers(const ProcessDir& process) {
  KernelHeldPointers words;
  ASSIGN_OR_RETURN(const std::vector<int> descriptors, process.List("fd"));
  for (int descriptor : descriptors) {
    const absl::StatusOr<std::string> target = process.ReadLink(absl::StrCat("fd/", descriptor));
    if (absl::IsNotFound(target.status())) continue;
    RETURN_IF_ERROR(target.status());
    if (*target == "anon_inode:[io_uring]") words.uses_io_uring = true;
    if (*target != "anon_inode:[eventpoll]") continue;
    RETURN_IF_ERROR(Collect(process.Read(absl::StrCat("fdinfo/", descriptor)),
                            "tfd: %*d events: %*x data: %" SCNx64, words.epoll_data));
  }
  const absl::StatusOr<std::string> timers = process.Read("timers");
  words.hides_timers = !timers.ok();
  RETURN_IF_ERROR(Collect(timers, "signal: %*d/%" SCNx64, words.timer_values));
  return words;
}

}  // namespace mlbpf
