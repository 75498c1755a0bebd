// An ELF file in two views: as the loader sees it, and with its section headers. Damage to the
// sections, which a running program does not need, cannot reach the first view.
#pragma once

#include <gelf.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace mlbpf {

struct ElfSection {
  Elf_Scn* handle = nullptr;
  GElf_Shdr header = {};
  std::string_view name;
};

class ElfImage {
 public:
  // The descriptor must outlive the image.
  static absl::StatusOr<std::unique_ptr<ElfImage>> Open(int fd);
  ElfImage(const ElfImage&) = delete;
  ElfImage& operator=(const ElfImage&) = delete;
  ~ElfImage();

  Elf* loader_view() const { return loader_view_; }
  // Null if the section headers cannot be read.
  Elf* section_view() const { return section_view_; }

  const GElf_Ehdr& header() const { return header_; }
  int word_size() const { return header_.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8; }
  const std::vector<GElf_Phdr>& segments() const { return segments_; }
  const std::vector<ElfSection>& sections() const { return sections_; }
  // The whole file, but without the header's mention of sections.
  std::string_view bytes() const { return {map_, size_}; }

  // These give null or nothing where the file has no such thing. A section must have contents.
  const GElf_Phdr* Segment(uint32_t type) const;
  const ElfSection* Section(std::string_view name) const;
  std::optional<uint64_t> DynamicValue(int64_t tag) const;
  // From the address that a dynamic entry holds; see DataAt.
  Elf_Data* DynamicData(int64_t tag, Elf_Type type, uint64_t size = UINT64_MAX) const;
  // At most `size` bytes from an address: fewer where its segment or the file ends.
  Elf_Data* DataAt(uint64_t address, Elf_Type type, uint64_t size = UINT64_MAX) const;

  // Lower-case hex; empty if there is none.
  std::string BuildId() const;

 private:
  ElfImage(char* map, size_t size) : map_(map), size_(size) {}
  absl::Status ReadProgramHeaders();
  void ReadSectionHeaders(int fd);

  char* map_;
  size_t size_;
  Elf* loader_view_ = nullptr;
  Elf* section_view_ = nullptr;
  GElf_Ehdr header_ = {};
  std::vector<GElf_Phdr> segments_;
  std::vector<GElf_Dyn> dynamic_;
  std::vector<ElfSection> sections_;
};

// Empty if the string does not lie within the table.
std::string_view StringAt(const Elf_Data* table, uint64_t offset);

}  // namespace mlbpf
