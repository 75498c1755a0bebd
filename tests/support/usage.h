// What a running mlbpf costs: with its ELF reader, and with the kernel's memory for its maps.
#pragma once

#include <unistd.h>

#include <iterator>
#include <set>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "proc/activity.h"
#include "proc/counters.h"
#include "proc/segments.h"

namespace mlbpf::test {

inline std::vector<pid_t> WithChildren(pid_t pid) {
  const ProcessDir process(pid);
  std::vector<pid_t> pids;
  for (const int thread : process.List("task").value_or(std::vector<int>())) {
    std::istringstream children(
        process.Read(absl::StrCat("task/", thread, "/children")).value_or(""));
    pids.insert(pids.end(), std::istream_iterator<pid_t>(children), {});
  }
  pids.push_back(pid);
  return pids;
}

struct Usage {
  static constexpr double kMiB = 1 << 20;

  double cpu_seconds = 0;
  double resident_mib = 0;  // PSS, so that what the two share counts once. Maps are left out.
  double maps_mib = 0;
  double reader_mib = 0;  // Part of what is resident.

  explicit Usage(pid_t tracer) {
    for (const pid_t pid : WithChildren(tracer)) {
      const ProcessDir process(pid);
      if (!process.Read("comm").value_or("").starts_with("mlbpf")) continue;
      cpu_seconds += static_cast<double>(ReadCpuTime(pid).value_or(0)) / 1e9;
      for (const Segment& segment : ReadSegments(process).value_or(std::vector<Segment>())) {
        if (segment.mapping.path != "anon_inode:bpf-map") {
          resident_mib += segment.pss_bytes / kMiB;
          if (pid != tracer) reader_mib += segment.pss_bytes / kMiB;
        }
      }
    }
    // Its readers that have ended.
    const std::string stat = *ProcessDir(tracer).Read("stat");
    std::istringstream fields(stat.substr(stat.rfind(')') + 2));
    const std::vector<std::string> words = {std::istream_iterator<std::string>(fields), {}};
    cpu_seconds += (std::stod(words[13]) + std::stod(words[14])) / sysconf(_SC_CLK_TCK);
    std::set<int64_t> maps;
    for (const int fd : ProcessDir(tracer).List("fdinfo").value_or(std::vector<int>())) {
      Counters info =
          ReadCounters(ProcessDir(tracer).Path(absl::StrCat("fdinfo/", fd))).value_or(Counters());
      if (info.contains("map_id") && maps.insert(info["map_id"]).second)
        maps_mib += info["memlock"] / kMiB;
    }
  }
  double mib() const { return resident_mib + maps_mib; }
};

}  // namespace mlbpf::test
