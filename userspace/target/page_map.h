// /proc/PID/pagemap, which tells where each page of a process is without touching it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "base/address_range.h"
#include "proc/process_dir.h"

namespace mlbpf {

uint64_t PageSize();

// The error for a process that has exited, or has gone on to another program.
absl::Status ProcessEnded();

// One entry, as Documentation/admin-guide/mm/pagemap.rst describes it.
struct PageEntry {
  bool present() const { return Bit(63); }
  // It holds something other than zeros or its file's bytes, in memory or in swap.
  bool written() const { return (present() || Bit(62)) && !Bit(61) && !Bit(58); }
  // A page that the kernel is only moving is listed as swapped too, under one of the last types.
  bool swapped() const { return written() && !present() && (bits & 31) < 23; }
  bool exclusive() const { return Bit(56); }
  uint64_t frame() const { return bits & ((uint64_t{1} << 55) - 1); }
  bool Bit(int number) const { return (bits >> number & 1) != 0; }

  uint64_t bits = 0;
};

class PageMap {
 public:
  // The entries that are worth one system call: those of one page table.
  static constexpr uint64_t kWindowPages = 512;

  static absl::StatusOr<PageMap> Open(const ProcessDir& process);

  // From the page that holds `address` on.
  absl::Status Read(uint64_t address, absl::Span<PageEntry> entries) const;
  absl::StatusOr<PageEntry> At(uint64_t address) const;

  // Whether the kernel can skip untouched ranges for us, as it can from Linux 6.7 on.
  bool can_skip() const { return can_skip_; }
  // These two need that. The first gives range.end if no page of the range is written.
  absl::StatusOr<uint64_t> FirstWritten(AddressRange range) const;
  // Ascending. `visit` gives the address at which to go on, which must not lie before the run's
  // end.
  absl::Status ForEachWrittenRun(AddressRange range,
                                 absl::FunctionRef<uint64_t(AddressRange)> visit) const;

 private:
  PageMap(Fd file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

  // Finds runs of written pages, up to `max_pages` in all.
  absl::StatusOr<std::vector<AddressRange>> Scan(AddressRange range, size_t max_pages) const;

  Fd file_;
  std::string path_;
  bool can_skip_ = false;
};

}  // namespace mlbpf
