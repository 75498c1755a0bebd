#include "runtimes/perf_map.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "proc/stat_file.h"
#include "target/open_elf.h"

namespace mlbpf {

size_t PerfMap::Add(std::string_view text) {
  const size_t length = text.rfind('\n') + 1;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(text.data(), length), '\n')) {
    const std::vector<absl::string_view> fields =
        absl::StrSplit(absl::StripAsciiWhitespace(line), absl::MaxSplits(' ', 2));
    uint64_t start = 0, size = 0;
    if (fields.size() != 3 || !absl::SimpleHexAtoi(fields[0], &start) ||
        !absl::SimpleHexAtoi(fields[1], &size) || start + size <= start)
      continue;
    auto first = entries_.lower_bound(start);
    if (first != entries_.begin() && std::prev(first)->second.end > start) --first;
    entries_.erase(first, entries_.lower_bound(start + size));
    if (entries_.size() < kMostEntries)
      entries_[start] = {start + size, std::string(fields[2].substr(0, kLongestName))};
  }
  return length;
}

std::string PerfMap::NameAt(uint64_t address) const {
  const auto after = entries_.upper_bound(address);
  return after != entries_.begin() && address < std::prev(after)->second.end
             ? std::prev(after)->second.name
             : "";
}

PerfMapFile::PerfMapFile(const ProcessDir& process, bool is_appended_to)
    : is_appended_to_(is_appended_to),
      root_(OpenFile(process.Path("root"), O_PATH).value_or(Fd())) {
  auto status = process.Status().value_or(std::map<std::string, std::string>());
  const auto last_of = [&](const char* key) {
    return status[key].substr(status[key].rfind('\t') + 1);
  };
  path_ = "/tmp/perf-" + last_of("NStgid") + ".map";
  owner_ = std::strtoul(last_of("Uid").c_str(), nullptr, 10);
  // The clocks are read to the second.
  started_ = time(nullptr) -
             static_cast<time_t>(ReadStatFile(process).value_or(StatFile()).AgeSeconds()) - 2;
}

// Another user's file, or that of an earlier process with this pid, would give false names.
bool PerfMapFile::Refresh() {
  const absl::StatusOr<Fd> file = OpenRegularUnder(root_, path_);
  struct stat now = {};
  if (!file.ok() || fstat(file->get(), &now) != 0 || (now.st_uid != owner_ && now.st_uid != 0) ||
      now.st_nlink != 1 || now.st_mtime < started_)
    return false;
  const bool is_same = now.st_ino == read_.st_ino;
  if (is_same && now.st_size == read_.st_size && now.st_mtim.tv_nsec == read_.st_mtim.tv_nsec)
    return false;
  const bool skips = now.st_size - position_ > kMostBytes;
  if (!is_same || !is_appended_to_ || now.st_size < position_ || skips) {
    map_ = {};
    position_ = std::max<int64_t>(now.st_size - kMostBytes, 0);
  }
  read_ = now;
  std::string text(now.st_size - position_, '\0');
  text.resize(std::max<ssize_t>(pread(file->get(), text.data(), text.size(), position_), 0));
  const size_t first_line = now.st_size - position_ == kMostBytes ? text.find('\n') + 1 : 0;
  position_ +=
      static_cast<int64_t>(first_line + map_.Add(std::string_view(text).substr(first_line)));
  return true;
}

}  // namespace mlbpf
