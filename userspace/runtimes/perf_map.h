// The names that a JIT gives its code for perf. Anybody may have written such a file.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "proc/process_dir.h"

namespace mlbpf {

// Lines of a start and a size in hex, and a name. A later line takes the place of those it
// overlaps.
class PerfMap {
 public:
  static constexpr size_t kMostEntries = 200'000;
  static constexpr size_t kLongestName = 512;

  // Takes the whole lines, and gives their length. It passes over any that make no sense.
  size_t Add(std::string_view text);
  // Empty if no entry holds the address.
  std::string NameAt(uint64_t address) const;

 private:
  struct Entry {
    uint64_t end = 0;
    std::string name;
  };
  std::map<uint64_t, Entry> entries_;
};

// The file /tmp/perf-PID.map as a process sees it.
class PerfMapFile {
 public:
  // Only so much of the file's end is read.
  static constexpr int64_t kMostBytes = 32 << 20;

  PerfMapFile(const ProcessDir& process, bool is_appended_to);

  // True if it has changed.
  bool Refresh();
  bool is_found() const { return read_.st_ino != 0; }
  const PerfMap& map() const { return map_; }

 private:
  const bool is_appended_to_;
  Fd root_;
  std::string path_;
  uid_t owner_ = 0;
  time_t started_ = 0;
  struct stat read_ = {};
  int64_t position_ = 0;
  PerfMap map_;
};

}  // namespace mlbpf
