// Tells the C++ type of an object from its vtable, which needs no symbols.
//
// The word before a vtable's functions points to the type's typeinfo, whose second word points to
// its mangled name. The word before that is zero, unless the vtable is that of a base within an
// object.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/address_range.h"
#include "inventory/loaded_files.h"
#include "model/symbolizer.h"
#include "target/platform.h"
#include "target/target.h"

namespace mlbpf {

class TypeFinder {
 public:
  TypeFinder(TargetMemory& memory, const Platform& platform, const std::vector<LoadedFile>& files);

  // The number of the type whose objects start with this word, from 1, or else 0.
  uint32_t TypeOf(uint64_t word) { return MayBeInFile(word) ? LookUp(word) : 0; }
  bool MayBeInFile(uint64_t address) const {
    return address - 1 < (uint64_t{1} << 48) && near_files_[address >> kZoneShift & (kZones - 1)];
  }
  // The number for a type that is known in another way, by a name that is not mangled.
  uint32_t NumberOf(const std::string& name);
  // From the target's memory, or from a loaded file where that part of it is not in memory.
  std::string Bytes(uint64_t address, uint64_t size) const;
  // By number, as symbols for the demangler. The first is empty.
  const std::vector<std::string>& symbols() const { return symbols_; }

 private:
  static constexpr int kZoneShift = 18;
  static constexpr size_t kZones = 1 << 16;

  struct Segment {
    AddressRange range;
    int fd = -1;  // Or -1 if only the memory can tell.
    uint64_t file_offset = 0;
  };

  void AddSegment(const Segment& segment);
  const Segment* SegmentAt(uint64_t address) const;

  // Empty unless they belong to a loaded file.
  std::string BytesInFiles(uint64_t address, uint64_t size) const;
  std::optional<uint64_t> Word(uint64_t address) const;
  std::string NameOf(uint64_t type_info) const;
  uint32_t LookUp(uint64_t word);

  TargetMemory& memory_;
  const Platform platform_;
  std::map<uint64_t, Segment> segments_;  // By end.
  std::bitset<kZones> near_files_;
  absl::flat_hash_map<uint64_t, uint32_t> by_vtable_;
  absl::flat_hash_map<std::string, uint32_t> by_symbol_;
  std::vector<std::string> symbols_ = {""};
};

// The symbols stay as they are if the demangler fails on one.
std::vector<std::string> DemangleAll(Symbolizer& symbolizer,
                                     const std::vector<std::string>& symbols);

// "typeinfo name for billing::Basket" gives the class. So does the block that make_shared makes for
// one.
std::string ClassName(std::string_view demangled);

}  // namespace mlbpf
