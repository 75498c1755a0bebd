// Reads a process's memory and leaves it where it is: pages that were never written stay untouched,
// those on a disk stay there, and those shared with a parent stay shared. That rules out
// process_vm_readv, which breaks copy-on-write.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "target/mapped_file.h"
#include "target/memory_areas.h"
#include "target/memory_reader.h"
#include "target/sparse_search.h"
#include "target/target.h"

namespace mlbpf {

// What the passes of one scan share. It must outlive their readers.
struct ScanMemory {
  bool read_swap = false;
  SearchBudget budget;
  SparseSearch sparse;
  std::function<absl::Status()> may_go_on = absl::OkStatus;  // An error ends the scan.
};

// Serves one pass.
class ProcessMemory : public TargetMemory {
 public:
  using Area = MemoryArea;

  // Takes the list of mappings as it is now.
  static absl::StatusOr<std::unique_ptr<ProcessMemory>> Open(const ProcessDir& process,
                                                             ScanMemory& scan);

  const std::vector<Area>& areas() const override { return areas_; }

  absl::Status ForEachPiece(AddressRange range, Visitor visit) override;
  std::optional<uint64_t> ReadWord(uint64_t address, int size) override;
  bool ReadBytes(uint64_t address, absl::Span<uint8_t> bytes) override;

  // What ForEachPiece has left out since the last call, beside what ScanMemory::sparse knows of.
  UnreadMemory TakeUnread() override { return std::exchange(unread_, {}); }

  absl::Status CheckAlive() const override { return page_map_.At(0).status(); }

 private:
  ProcessMemory(const ProcessDir& process, ScanMemory& scan, Fd memory, PageMap page_map,
                std::vector<Area> areas);

  std::vector<Area>::const_iterator FirstAreaAfter(uint64_t address) const;
  bool MayRead(PageEntry entry) const { return scan_.read_swap || !entry.swapped(); }
  absl::Status ReadPrivate(const Area& area, AddressRange range, Visitor visit);
  absl::Status LoadWindow(const Area& area, uint64_t address);
  absl::Status ReadWritten(const Area& area, AddressRange range, Visitor visit);
  absl::Status ReadMappedPages(const Area& area, AddressRange range, Visitor visit);
  bool ReadAbsentBytes(uint64_t address, absl::Span<uint8_t> bytes);

  ScanMemory& scan_;
  Fd memory_;
  PageMap page_map_;
  std::vector<Area> areas_;
  std::vector<uint8_t> buffer_;
  UnreadMemory unread_;
  MappedFileReader shared_files_;

  // The entries that were read last, which small neighbouring areas share.
  AddressRange window_;
  std::vector<PageEntry> entries_;

  // ReadWord may be called while a shared file is being read, so it has a reader of its own.
  UnreadMemory unread_words_;
  MappedFileReader files_for_words_;
  std::optional<uint64_t> readable_page_;
  std::set<uint64_t> absent_pages_;
};

}  // namespace mlbpf
