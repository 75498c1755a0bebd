#include "collector/removed_processes.h"

#include <unistd.h>

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "proc/stat_file.h"

namespace mlbpf {
namespace {

// It tells the process from any other that has had its pid.
absl::StatusOr<std::string> LineFor(pid_t pid) {
  ASSIGN_OR_RETURN(const StatFile stat, ReadStatFile(ProcessDir(pid)));
  ASSIGN_OR_RETURN(const std::string boot, ReadBootId());
  return absl::StrCat(pid, " ", stat.start_ticks, " ", boot);
}

bool HasEnded(const std::string& line) {
  const absl::StatusOr<std::string> now = LineFor(std::atoi(line.c_str()));
  return now.ok() ? *now != line : absl::IsNotFound(now.status());
}

}  // namespace

absl::StatusOr<RemovedProcesses> RemovedProcesses::Load(std::string path) {
  RemovedProcesses removed(std::move(path));
  const absl::StatusOr<std::string> text = ReadFile(removed.path_);
  if (absl::IsNotFound(text.status())) return removed;
  RETURN_IF_ERROR(WithContext(text.status(), "cannot tell which processes were removed"));
  removed.lines_ = absl::StrSplit(*text, '\n', absl::SkipEmpty());
  std::erase_if(removed.lines_, HasEnded);
  return removed;
}

bool RemovedProcesses::Contains(pid_t pid) const {
  const std::string start = absl::StrCat(pid, " ");
  const auto line = lines_.lower_bound(start);
  return line != lines_.end() && line->starts_with(start) && !HasEnded(*line);
}

absl::Status RemovedProcesses::Set(pid_t pid, bool is_removed) {
  if (!is_removed && !Contains(pid)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string line, LineFor(pid));
  std::erase_if(lines_, HasEnded);
  if (is_removed) {
    lines_.insert(line);
  } else {
    lines_.erase(line);
  }
  return path_.empty() ? absl::OkStatus() : WithContext(Save(), "this will not outlast a restart");
}

absl::Status RemovedProcesses::Save() {
  if (lines_.empty()) {
    return unlink(path_.c_str()) == 0 || errno == ENOENT ? absl::OkStatus()
                                                         : ErrnoError("cannot delete " + path_);
  }
  std::string next = path_ + ".XXXXXX";
  const Fd file(mkostemp(next.data(), O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot write " + path_);
  absl::Status status =
      WithContext(WriteAll(file.get(), absl::StrJoin(lines_, "\n") + "\n"), path_);
  if (status.ok() && std::rename(next.c_str(), path_.c_str()) != 0) {
    status = ErrnoError("cannot write " + path_);
  }
  if (!status.ok()) unlink(next.c_str());
  return status;
}

}  // namespace mlbpf
