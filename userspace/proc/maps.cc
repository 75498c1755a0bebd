#include "proc/maps.h"

#include <sys/sysmacros.h>

#include <cinttypes>
#include <cstdio>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace mlbpf {

std::optional<Mapping> ParseMapping(absl::string_view line) {
  Mapping mapping;
  char access[5] = {};
  unsigned major = 0;
  unsigned minor = 0;
  uint64_t inode = 0;
  int path_start = 0;
  if (std::sscanf(std::string(line).c_str(),
                  "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
                  &mapping.range.start, &mapping.range.end, access, &mapping.offset, &major, &minor,
                  &inode, &path_start) != 7 ||
      mapping.range.end < mapping.range.start || mapping.range.size() >> 56 != 0) {
    return std::nullopt;
  }
  mapping.readable = access[0] == 'r';
  mapping.writable = access[1] == 'w';
  mapping.executable = access[2] == 'x';
  mapping.shared = access[3] == 's';
  mapping.device = makedev(major, minor);
  mapping.inode = inode;
  mapping.path = std::string(absl::StripSuffix(line.substr(path_start), " (deleted)"));
  return mapping;
}

absl::StatusOr<std::vector<Mapping>> ReadMaps(const ProcessDir& process, bool only_code) {
  ASSIGN_OR_RETURN(const std::string text, process.Read("maps"));
  std::vector<Mapping> mappings;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (only_code && line.find('x') != line.find(' ') + 3) continue;
    std::optional<Mapping> mapping = ParseMapping(line);
    if (!mapping) return absl::DataLossError("unexpected line in " + process.Path("maps"));
    mappings.push_back(*std::move(mapping));
  }
  return mappings;
}

}  // namespace mlbpf
