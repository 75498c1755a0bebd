#include "agent/memory_plan.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <span>

namespace mlbpf {

size_t PlanMemory(int64_t bytes, CollectorOptions& options) {
  // The agent's own code and data.
  constexpr int64_t kProgramBytes = 4 << 20;
  // An entry of the kernel's hash with its guard and its bucket, and its copy during a scan.
  constexpr int64_t kBlockBytes = 128 + 24 + 40;

  const auto room = static_cast<uint32_t>(bytes - kProgramBytes);
  const auto megabytes = room >> 20;
  ProbeOptions& probes = options.probes;
  probes.max_blocks = room / 5 * 4 / kBlockBytes;
  probes.reserves_blocks = true;
  probes.max_sites = 128 * megabytes;
  probes.sizes = {.processes = std::min<uint32_t>(128 + 8 * megabytes, abi::kMaxProcesses),
                  .probes = 1024,
                  .threads = 8 * megabytes,
                  .row_pages = 16 * megabytes,
                  .ring_bytes = std::bit_floor(room / 64),
                  .cache = std::bit_floor(room / 8192),
                  .queued_bytes = room / 64,
                  .stacks = probes.max_sites};
  // A walk takes the room of those copies. Blocks that are not traced need nothing else.
  options.walk_bytes = room / 6;
  options.max_ended = 32;
  return room / 24;
}

void ReleaseIdleCode() {
  const auto release = [](dl_phdr_info* file, size_t, void*) {
    const uintptr_t page = getpagesize();
    for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
      const uintptr_t start = (file->dlpi_addr + segment.p_vaddr + page - 1) & -page;
      const uintptr_t end = (file->dlpi_addr + segment.p_vaddr + segment.p_filesz) & -page;
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0 && start < end)
        madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);
    }
    return 0;
  };
  dl_iterate_phdr(release, nullptr);
}

}  // namespace mlbpf
