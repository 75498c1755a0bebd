#include "collector/heap_walk.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "allocators/pymalloc_walker.h"
#include "analysis/inventories.h"
#include "base/status.h"
#include "model/block.h"
#include "model/inventory.h"
#include "model/snapshot.h"
#include "model/stats.h"
#include "probes/events.h"
#include "proc/host.h"
#include "proc/process_dir.h"
#include "proc/stats.h"
#include "target/target.h"

namespace mlbpf {
namespace {

// The kernel's figures and the traced blocks cannot tell free memory from headers or older blocks.
bool MayBeFragmented(const Process& process) {
  return process.totals.live.blocks > 0 &&
         process.os.anon_bytes - process.totals.live.bytes >= kLeastFragmentedBytes;
}

}  // namespace

int64_t SpareMemory() {
  int64_t available = ReadMachine().value_or(Machine()).stats.available_bytes;
  if (const absl::StatusOr<std::string> path = ReadCgroupPath(ProcessDir(getpid())); path.ok()) {
    const CgroupStats cgroup = ReadCgroupStats(*path, CgroupMount()).value_or(CgroupStats());
    if (cgroup.limit_bytes != 0) available = std::min(available, cgroup.available_bytes);
  }
  return available / 2;
}

HeapWalk::HeapWalk(HeapReadJob& job) : job_(job) {
  if (job.walk_registers == nullptr || (job.walk.only_measures && !MayBeFragmented(job.process)))
    return;
  target_.emplace(job.process.key.pid, *job.walk_registers, job.target);
  const absl::StatusOr<std::unique_ptr<TargetMemory>> memory = target_->OpenMemory();
  if (!memory.ok()) return;
  InspectionOptions options = job.walk;
  options.platform = PlatformOf(**memory);
  if (!options.only_measures) options.spare_bytes = std::min(options.spare_bytes, SpareMemory());
  const absl::Status status =
      inspection_.emplace(*target_, *job.symbolizer, std::move(options)).Run();
  if (absl::IsAborted(status) || (!status.ok() && job.walk.only_measures)) {
    inspection_.reset();
  } else {
    LinkSites();
  }
}

// A block that is newer than the job's list is in the probes' map by now.
void HeapWalk::LinkSites() {
  const std::vector<Block>& traced = job_.blocks.malloc_blocks;
  std::map<std::pair<SiteId, SiteId>, Amount> shares;  // By group, then by site.
  for (const Block& lost : inspection_->lost()) {
    const auto block = std::ranges::lower_bound(traced, lost.address, {}, &Block::address);
    const bool is_listed =
        block != traced.end() && block->address - lost.address < std::max<uint64_t>(lost.size, 1);
    if (!is_listed && !job_.records.Find(job_.program, kMallocHeapId, lost.address)) continue;
    shares[{lost.site, is_listed ? block->site : kHiddenSite}] +=
        {1, static_cast<int64_t>(lost.size)};
  }
  for (const auto& [key, amount] : shares) {
    inspection_->inventory().groups[static_cast<size_t>(key.first)].sites.push_back(
        {key.second, amount});
  }
}

void HeapWalk::PrepareScan(ScanRequest& request) {
  if (inspection_ && inspection_->inventory().scanned) {
    request.without_free_memory = [this](std::shared_ptr<TargetMemory> memory) {
      return inspection_->WithoutFreeMemory(std::move(memory));
    };
  } else if (job_.python_int_type != 0) {
    // Python's own allocator can be walked in any pass, with none before it.
    python_.walkers.push_back(MakePymallocWalker());
    python_.python_int_type = job_.python_int_type;
    request.without_free_memory = [this](std::shared_ptr<TargetMemory> memory) {
      return std::make_shared<WalkedMemory>(std::move(memory), python_);
    };
  }
}

void HeapWalk::Finish() {
  if (!inspection_) return;
  Process& process = job_.process;
  Inventory& inventory = process.inventory.emplace(std::move(inspection_->inventory()));
  inventory.beside_probes = true;
  if (job_.walk.only_measures) inventory.note.clear();
  if (WasWalked(process)) process.untraced = inspection_->unjudged();
}

}  // namespace mlbpf
