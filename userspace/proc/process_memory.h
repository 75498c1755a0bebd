// Reads a process's memory without changing what it costs the machine: pages that were never
// written stay untouched, and those shared with a parent stay shared. That rules out
// process_vm_readv, which breaks copy-on-write.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "model/memory_reader.h"
#include "proc/maps.h"

namespace mlbpf {

class ProcessMemory : public MemoryReader {
 public:
  struct Area : Mapping {
    bool may_hold_pointers = false;
  };

  // Takes the list of mappings as it is now.
  static absl::StatusOr<std::unique_ptr<ProcessMemory>> Open(const ProcessDir& process);

  const std::vector<Area>& areas() const { return areas_; }

  absl::Status ForEachPiece(AddressRange range, Visitor visit) override;
  std::optional<uint64_t> ReadWord(uint64_t address, int size) override;

  // Fails once the process has exited or gone on to another program.
  absl::Status CheckAlive() const;

 private:
  ProcessMemory(ProcessDir process, Fd memory, Fd page_map, std::vector<Area> areas);

  absl::Status ReadPageMap(uint64_t address, absl::Span<uint64_t> entries) const;
  absl::Status ReadPrivate(const Area& area, AddressRange range, Visitor visit);
  absl::Status ReadWritten(const Area& area, AddressRange range, Visitor visit);
  absl::Status ReadShared(const Area& area, AddressRange range, Visitor visit);
  bool IsLeased(uint64_t inode);

  ProcessDir process_;
  Fd memory_;
  Fd page_map_;
  std::vector<Area> areas_;
  std::vector<uint8_t> buffer_;
  std::optional<std::set<uint64_t>> leased_inodes_;  // Read when first needed.
};

}  // namespace mlbpf
