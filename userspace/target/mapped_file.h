// Reads the file behind a mapping, as far as it is in memory. The target's page map does not show
// pages that only another process has touched, and reading a hole through its mapping would fill
// it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "proc/maps.h"
#include "target/memory_reader.h"
#include "target/sparse_search.h"

namespace mlbpf {

// What a pass did not read, although it may hold pointers.
struct UnreadMemory {
  uint64_t swapped_bytes = 0;
  uint64_t unsearched_bytes = 0;  // The size of the ranges that there was no time to look through.
  uint64_t forbidden_bytes = 0;   // Shared memory that only root could read.
  uint64_t missing_bytes = 0;     // What a core that was cut short lacks.
};

absl::Status UnreadableMemory(const Mapping& mapping, uint64_t address, int error);

// Serves one pass.
class MappedFileReader {
 public:
  MappedFileReader(ProcessDir process, bool read_swap, SearchBudget& budget, UnreadMemory& unread)
      : process_(std::move(process)), read_swap_(read_swap), budget_(budget), unread_(unread) {}

  // Visits the parts of `range`, which lies in `mapping`, that are in memory. It fails with
  // kNotFound if the mapping is gone, and with kUnauthenticated if mlbpf is not root.
  absl::Status ForEachPiece(const Mapping& mapping, AddressRange range, absl::Span<uint8_t> buffer,
                            MemoryReader::Visitor visit);

 private:
  enum class Kind {
    kIgnored,
    kSharedMemory,  // What is not in memory is a hole, or in swap.
    kInMemory,      // Always, although mincore does not say so.
    kOnDisk,
  };
  // One call of ForEachPiece. Offsets in the file are addresses less `bias`.
  struct Job {
    const Mapping& mapping;
    uint64_t bias;
    absl::Span<uint8_t> buffer;
    MemoryReader::Visitor visit;
  };

  absl::Status Open(const Mapping& mapping);
  void ReadLocks();
  // These take offsets in the file.
  absl::Status ReadData(const Job& job, AddressRange range);
  absl::Status ReadResident(const Job& job, AddressRange range);
  absl::StatusOr<bool> ReadWindow(const Job& job, AddressRange range);
  absl::Status Copy(const Job& job, AddressRange range, const uint8_t* mapped);
  void CountSwapped(AddressRange range, uint8_t* mapped);
  uint64_t NextData(AddressRange range) const;
  uint64_t NextCached(AddressRange range) const;

  const ProcessDir process_;
  const bool read_swap_;
  SearchBudget& budget_;
  UnreadMemory& unread_;
  uint64_t empty_bytes_ = 0;  // Looked through in this pass.

  // The file that was used last, since neighbouring mappings often share one.
  std::optional<std::pair<dev_t, ino_t>> identity_;
  Fd file_;
  Kind kind_ = Kind::kIgnored;
  uint64_t file_size_ = 0;
  bool counts_its_cache_ = false;

  Fd own_memory_;
  bool has_read_locks_ = false;
  // By inode, since /proc/locks and stat may disagree about the device.
  std::set<uint64_t> leased_;
  std::map<uint64_t, dev_t> locked_by_us_;
};

}  // namespace mlbpf
