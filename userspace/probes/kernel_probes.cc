#include "probes/kernel_probes.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "bpf/abi.h"
#include "skeletons/kernel_heap.skel.h"

namespace mlbpf {
namespace {

// About 110 bytes each, taken at the start.
constexpr uint32_t kUsualKernelBlocks = 1 << 18;

// As /proc/slabinfo writes it.
std::string KmallocName(uint32_t size) {
  return size < 1024 ? absl::StrCat("kmalloc-", size) : absl::StrCat("kmalloc-", size / 1024, "k");
}

// The kernel does not run a program within itself, as an interrupt would have it.
int64_t RecursionMisses(const bpf_program* program) {
  bpf_prog_info info = {};
  uint32_t size = sizeof info;
  bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size);
  return static_cast<int64_t>(info.recursion_misses);
}

}  // namespace

KernelProbes::KernelProbes() : skeleton_(nullptr, kernel_heap_bpf__destroy) {}
KernelProbes::~KernelProbes() = default;

absl::StatusOr<std::unique_ptr<KernelProbes>> KernelProbes::Start(const ProbeOptions& options) {
  ASSIGN_OR_RETURN(const PidNamespace pid_namespace, OwnPidNamespace());
  if (!pid_namespace.is_first) {
    return WithHint(absl::FailedPreconditionError(
                        "--heap kernel would see the whole machine, outside this PID namespace"),
                    "Run it on the host");
  }
  utsname system = {};
  uname(&system);
  if (strverscmp(system.release, "6.1") < 0) {
    return absl::FailedPreconditionError("--heap kernel needs Linux 6.1 or later");
  }
  std::unique_ptr<KernelProbes> heap(new KernelProbes);
  heap->skeleton_.reset(kernel_heap_bpf__open());
  kernel_heap_bpf* skeleton = heap->skeleton_.get();
  if (skeleton == nullptr) return KernelError("cannot trace the kernel's heap", errno);
  bpf_map__set_max_entries(skeleton->maps.kernel_blocks, options.max_blocks == kMaxBlocks
                                                             ? kUsualKernelBlocks
                                                             : options.max_blocks);
  if (const int error = kernel_heap_bpf__load(skeleton)) {
    return KernelError("cannot trace the kernel's heap", -error);
  }
  // Releases come first, so that none of a recorded block is missed.
  for (bpf_link** link : {&skeleton->links.on_cache_free, &skeleton->links.on_kfree,
                          &skeleton->links.on_page_free, &skeleton->links.on_cache_alloc,
                          &skeleton->links.on_kmalloc, &skeleton->links.on_page_alloc}) {
    const bpf_prog_skeleton* programs = skeleton->skeleton->progs;
    const auto* program = std::ranges::find(programs, programs + skeleton->skeleton->prog_cnt, link,
                                            &bpf_prog_skeleton::link);
    *link = bpf_program__attach(*program->prog);
    if (*link == nullptr) return KernelError("cannot attach to the kmem tracepoints", errno);
  }
  return heap;
}

absl::StatusOr<std::map<uint64_t, std::string>> KernelProbes::CacheNames() const {
  std::map<uint64_t, std::string> names = {{abi::kPageCache, "pages"}};
  RETURN_IF_ERROR((ForEachEntry<uint64_t, abi::CacheName>(
      bpf_map__fd(skeleton_->maps.cache_names),
      [&](uint64_t cache, const abi::CacheName& name) { names[cache] = name.text; })));
  return names;
}

void KernelProbes::CountSkips(KernelReading& reading) const {
  const auto& programs = skeleton_->progs;
  reading.dropped = static_cast<int64_t>(Shared(skeleton_->bss->dropped));
  reading.skipped_allocs = static_cast<int64_t>(Shared(skeleton_->bss->skipped_allocs));
  reading.skipped_frees = static_cast<int64_t>(Shared(skeleton_->bss->skipped_frees));
  for (const auto* program :
       {programs.on_cache_alloc, programs.on_kmalloc, programs.on_page_alloc}) {
    reading.skipped_allocs += RecursionMisses(program);
  }
  for (const auto* program : {programs.on_cache_free, programs.on_kfree, programs.on_page_free}) {
    reading.skipped_frees += RecursionMisses(program);
  }
}

absl::StatusOr<KernelReading> KernelProbes::Read() const {
  const auto& maps = skeleton_->maps;
  ASSIGN_OR_RETURN(auto cache_names, CacheNames());
  std::map<std::pair<uint64_t, int64_t>, KernelSite> sites;
  RETURN_IF_ERROR((ForEachEntry<uint64_t, abi::KernelBlock>(
      bpf_map__fd(maps.kernel_blocks), [&](uint64_t, const abi::KernelBlock& block) {
        KernelSite& site = sites[{block.site.caller, block.site.trace}];
        const std::string cache =
            block.cache == abi::kKmallocCache ? KmallocName(block.size) : cache_names[block.cache];
        site.caches[cache.empty() ? "unnamed" : cache] += {1, block.size};
        site.makers[{block.command, block.pid}] += block.size;
      })));
  RETURN_IF_ERROR((ForEachEntry<abi::KernelSiteKey, abi::KernelSite>(
      bpf_map__fd(maps.kernel_sites),
      [&](const abi::KernelSiteKey& key, const abi::KernelSite& counts) {
        KernelSite& site = sites[{key.caller, key.trace}];
        site.allocs = static_cast<int64_t>(counts.allocs);
        site.allocated_bytes = static_cast<int64_t>(counts.allocated_bytes);
        site.unseen_frees = static_cast<int64_t>(counts.unseen_frees);
      })));

  KernelReading reading;
  for (auto& [key, site] : sites) {
    site.caller = key.first;
    site.trace.resize(abi::kKernelFrames);
    const auto slot = static_cast<uint32_t>(key.second);
    if (key.second >= 0)
      bpf_map_lookup_elem(bpf_map__fd(maps.kernel_traces), &slot, site.trace.data());
    std::erase(site.trace, 0);
    site.truncated = site.trace.empty() || site.trace.size() == abi::kKernelFrames;
    reading.sites.push_back(std::move(site));
  }
  CountSkips(reading);
  return reading;
}

}  // namespace mlbpf
