#include "probes/link_table.h"

namespace mlbpf {

void LinkTable::Put(uint32_t group, std::vector<Fd> links, std::shared_ptr<void> held) {
  const auto give_back = [&pool = maps_.free_groups(), group, held = std::move(held)](void*) {
    pool.Give(group);
  };
  const std::lock_guard lock(mutex_);
  entries_[group] = {std::move(links), std::shared_ptr<void>(nullptr, give_back)};
}

void LinkTable::Close(Entry& entry) {
  std::vector<Fd> links = std::exchange(entry.links, {});
  // A breakpoint stays until its entry link and its return link have both gone, and closing one
  // waits for a grace period. Perf's many links are closed in order, since the kernel queues them.
  if (links.size() == 2) {
    std::vector<Fd> last;
    last.push_back(std::move(links.back()));
    links.pop_back();
    closer_.Close(std::move(last), entry.index);
  }
  if (!links.empty()) closer_.Close(std::move(links), entry.index);
}

void LinkTable::Release(uint32_t group) {
  // No process is ever in epoch 0. The slot stays, so that the last traps are counted too.
  Shared(maps_.group(group).epoch) = 0;
  Shared(maps_.group(group).armed) = false;
  const std::lock_guard lock(mutex_);
  Close(entries_.extract(group).mapped());
}

void LinkTable::Cut(uint32_t slot, uint32_t epoch) {
  const std::lock_guard lock(mutex_);
  for (auto& [index, entry] : entries_) {
    abi::Group& group = maps_.group(index);
    if (Shared(group.slot) == slot && Shared(group.epoch) == epoch) Close(entry);
  }
}

}  // namespace mlbpf
