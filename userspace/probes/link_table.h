// Holds the links of every group, so that a process that passes its limit of traps loses its probes
// at once, whatever the main thread is busy with. Any thread may use it.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "probes/links.h"
#include "probes/probe_maps.h"

namespace mlbpf {

class LinkTable {
 public:
  LinkTable(ProbeMaps& maps, LinkCloser& closer) : maps_(maps), closer_(closer) {}

  // `held` is let go when the group is released and its links are closed.
  void Put(uint32_t group, std::vector<Fd> links, std::shared_ptr<void> held = {});
  // Silences the group, closes its links, and gives its index back once no link can carry it.
  void Release(uint32_t group);
  // Closes the links that served an epoch that has ended. Their groups must still be released.
  void Cut(uint32_t slot, uint32_t epoch);

 private:
  // The last of its holders gives the index back.
  struct Entry {
    std::vector<Fd> links;
    std::shared_ptr<void> index;
  };

  void Close(Entry& entry);

  ProbeMaps& maps_;
  LinkCloser& closer_;
  std::mutex mutex_;
  std::map<uint32_t, Entry> entries_;
};

}  // namespace mlbpf
