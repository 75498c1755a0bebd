#include "proc/process_dir.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace mlbpf {
namespace {

absl::StatusOr<std::vector<int>> ListNumbers(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (int number; absl::SimpleAtoi(entry->path().filename().native(), &number)) {
      numbers.push_back(number);
    }
  }
  if (error) return ErrnoError("cannot list " + folder, error.value());
  return numbers;
}

}  // namespace

std::string ProcessDir::Path(const std::string& entry) const {
  return absl::StrCat(root_, "/", id_, "/", entry);
}

absl::StatusOr<std::string> ProcessDir::ReadLink(const std::string& entry) const {
  std::error_code error;
  std::string target = std::filesystem::read_symlink(Path(entry), error);
  if (error) return ErrnoError("cannot read " + Path(entry), error.value());
  return target;
}

absl::StatusOr<std::vector<int>> ProcessDir::List(const std::string& folder) const {
  return ListNumbers(Path(folder));
}

absl::StatusOr<std::map<std::string, std::string>> ProcessDir::Status() const {
  ASSIGN_OR_RETURN(const std::string text, Read("status"));
  std::map<std::string, std::string> fields;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> field =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    fields.emplace(field.first, absl::StripAsciiWhitespace(field.second));
  }
  return fields;
}

absl::StatusOr<std::vector<pid_t>> ListProcesses(const std::string& root) {
  return ListNumbers(root);
}

pid_t OldestLiveThread(pid_t pid, pid_t except) {
  for (const pid_t thread : ProcessDir(pid).List("task").value_or(std::vector<int>())) {
    if (thread != except && ProcessDir(thread).ReadLink("exe").ok()) return thread;
  }
  return 0;
}

}  // namespace mlbpf
