// A unit of DWARF that -gsplit-dwarf has moved to a .dwo file, or that dwp has packed with others.
// Its addresses and its lines stay in the module, with the unit's skeleton. libdw would join the
// two only by opening the file, which it cannot do here, and before 0.191 it reads no package.
#pragma once

#include <elfutils/libdw.h>

#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/address_range.h"
#include "symbolizer/elf/elf_image.h"

namespace mlbpf {

class SplitUnit {
 public:
  // The path that a skeleton gives for its unit. Empty if `unit` is no skeleton.
  static std::string PathOf(Dwarf_Die unit);

  // Fails unless the file holds that skeleton's unit. The descriptor may be closed afterwards.
  // `module` has the skeleton, and libdw must have opened it.
  static absl::StatusOr<std::unique_ptr<SplitUnit>> Open(int fd, const ElfImage& module,
                                                         Dwarf_Die skeleton);

  Dwarf_Die die() const { return die_; }
  // The code of one of this unit's entries.
  std::vector<AddressRange> RangesOf(Dwarf_Die entry) const;

 private:
  SplitUnit() = default;

  void ChooseFromPackage(const ElfSection& index, uint64_t id);
  uint64_t AddressAt(uint64_t index) const;
  std::vector<AddressRange> ReadRangeList(uint64_t offset) const;
  std::vector<AddressRange> ReadOldRangeList(uint64_t offset) const;

  std::unique_ptr<ElfImage> image_;
  std::list<std::string> inflated_;
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
  Dwarf_Die die_ = {};
  Dwarf_Half version_ = 0;
  uint8_t address_size_ = 0;
  uint8_t offset_size_ = 0;
  Dwarf_Addr base_address_ = 0;
  std::string_view addresses_;  // This unit's part of the module's .debug_addr.
  std::string_view ranges_;
};

}  // namespace mlbpf
