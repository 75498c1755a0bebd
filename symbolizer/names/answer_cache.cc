#include "symbolizer/names/answer_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/checksum.h"
#include "symbolizer/names/wire.h"

namespace mlbpf {
namespace {

constexpr char kEntrySuffix[] = ".mlbpf-cache";

}  // namespace

std::string UsualCacheDir() {
  if (const char* chosen = std::getenv("MLBPF_CACHE_DIR")) return chosen;
  if (geteuid() == 0) return "/var/cache/mlbpf";
  if (const char* caches = std::getenv("XDG_CACHE_HOME")) return absl::StrCat(caches, "/mlbpf");
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : absl::StrCat(home, "/.cache/mlbpf");
}

std::string StampOf(int fd) {
  struct stat file {};
  fstat(fd, &file);
  return absl::StrCat(file.st_dev, ":", file.st_ino, ":", file.st_size, ":", file.st_ctim.tv_sec,
                      ".", file.st_ctim.tv_nsec, " ");
}

AnswerCache::AnswerCache(const std::string& directory, int64_t capacity)
    : capacity_(capacity),
      own_stamp_(StampOf(OpenFile("/proc/self/exe", O_PATH).value_or(Fd()).get())) {
  mkdir(directory.c_str(), S_IRWXU);
  Fd opened = OpenFile(directory, O_PATH | O_DIRECTORY | O_NOFOLLOW).value_or(Fd());
  struct stat found {};
  if (fstat(opened.get(), &found) == 0 && found.st_uid == geteuid() &&
      (found.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    directory_ = std::move(opened);
  }
}

// Through the descriptor, so that the directory cannot be swapped for another.
std::string AnswerCache::PathOf(const std::string& build_id, const std::string& question) const {
  if (!directory_.valid() || build_id.empty() ||
      build_id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return "";
  }
  return absl::StrCat(PathOfFd(directory_.get()), "/", build_id, "-",
                      absl::Hex(Checksum(own_stamp_ + question)), kEntrySuffix);
}

std::optional<std::string> AnswerCache::Get(const std::string& build_id,
                                            const std::string& question) const {
  const std::string bytes = ReadFile(PathOf(build_id, question), capacity_).value_or("");
  WireReader entry(bytes);
  if (entry.Take<std::string>() != own_stamp_ + question) return std::nullopt;
  std::string answer = entry.Take<std::string>();
  if (entry.Take<uint32_t>() != Checksum(answer) || !entry.ok()) return std::nullopt;
  return answer;
}

void AnswerCache::Put(const std::string& build_id, const std::string& question,
                      const std::string& answer) {
  const std::string path = PathOf(build_id, question);
  if (path.empty() || std::ssize(answer) > capacity_ / 4) return;
  WireWriter entry;
  entry.Put(own_stamp_ + question);
  entry.Put(answer);
  entry.Put(Checksum(answer));
  if (std::ssize(entry.bytes()) > room_) RemoveOldest();
  room_ -= std::ssize(entry.bytes());
  // A reader that meets half an entry finds its checksum wrong.
  unlink(path.c_str());
  const absl::StatusOr<Fd> file = OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (file.ok() && !WriteAll(file->get(), entry.bytes()).ok()) unlink(path.c_str());
}

void AnswerCache::RemoveOldest() {
  namespace fs = std::filesystem;
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator entry(PathOfFd(directory_.get()), error);
       entry != fs::directory_iterator(); entry.increment(error)) {
    if (entry->path().extension() != kEntrySuffix) continue;
    entries.emplace_back(entry->last_write_time(error), entry->file_size(error), entry->path());
  }
  std::sort(entries.rbegin(), entries.rend());
  room_ = capacity_ / 4;
  uintmax_t kept = 0;
  for (const auto& [time, size, path] : entries) {
    if (std::cmp_greater(kept += size, capacity_ - room_)) fs::remove(path, error);
  }
}

}  // namespace mlbpf
