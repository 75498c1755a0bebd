#include "symbolizer/elf/elf_image.h"

#include <elfutils/libdwelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"

namespace mlbpf {
namespace {

template <typename Header>
void ForgetSections(char* file) {
  auto* header = reinterpret_cast<Header*>(file);
  header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
}

absl::Status Damaged() { return absl::DataLossError("its ELF headers are truncated or corrupt"); }

}  // namespace

absl::StatusOr<std::unique_ptr<ElfImage>> ElfImage::Open(int fd) {
  elf_version(EV_CURRENT);
  struct stat file {};
  if (fstat(fd, &file) != 0) return ErrnoError("cannot examine the file");
  const auto size = static_cast<size_t>(file.st_size);
  const absl::Status not_elf = absl::InvalidArgumentError("it is not an ELF file");
  if (!S_ISREG(file.st_mode) || size < sizeof(Elf64_Ehdr)) return not_elf;
  void* map = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (map == MAP_FAILED) return ErrnoError("cannot map the file");

  std::unique_ptr<ElfImage> image(new ElfImage(static_cast<char*>(map), size));
  if (!image->bytes().starts_with(ELFMAG)) return not_elf;
  RETURN_IF_ERROR(image->ReadProgramHeaders());
  image->ReadSectionHeaders(fd);
  return image;
}

ElfImage::~ElfImage() {
  elf_end(section_view_);
  elf_end(loader_view_);
  munmap(map_, size_);
}

absl::Status ElfImage::ReadProgramHeaders() {
  if (mprotect(map_, sizeof(Elf64_Ehdr), PROT_READ | PROT_WRITE) != 0) {
    return ErrnoError("cannot copy the ELF header");
  }
  if (map_[EI_CLASS] == ELFCLASS32) {
    ForgetSections<Elf32_Ehdr>(map_);
  } else {
    ForgetSections<Elf64_Ehdr>(map_);
  }
  loader_view_ = elf_memory(map_, size_);
  if (gelf_getehdr(loader_view_, &header_) == nullptr) return Damaged();
  segments_.resize(header_.e_phnum);
  for (int i = 0; i < header_.e_phnum; ++i) {
    if (gelf_getphdr(loader_view_, i, &segments_[i]) == nullptr) return Damaged();
  }
  if (const GElf_Phdr* dynamic = Segment(PT_DYNAMIC)) {
    Elf_Data* entries = DataAt(dynamic->p_vaddr, ELF_T_DYN, dynamic->p_filesz);
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(entries, i, &entry) != nullptr && entry.d_tag != DT_NULL; ++i) {
      dynamic_.push_back(entry);
    }
  }
  return absl::OkStatus();
}

void ElfImage::ReadSectionHeaders(int fd) {
  section_view_ = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
  size_t names = 0;
  if (elf_getshdrstrndx(section_view_, &names) != 0) return;
  for (ElfSection section; (section.handle = elf_nextscn(section_view_, section.handle));) {
    if (gelf_getshdr(section.handle, &section.header) == nullptr) continue;
    const char* name = elf_strptr(section_view_, names, section.header.sh_name);
    section.name = name == nullptr ? "" : name;
    if (section.header.sh_type != SHT_NOBITS) sections_.push_back(section);
  }
}

const GElf_Phdr* ElfImage::Segment(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &GElf_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

const ElfSection* ElfImage::Section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &ElfSection::name);
  return found == sections_.end() ? nullptr : &*found;
}

std::optional<uint64_t> ElfImage::DynamicValue(int64_t tag) const {
  const auto found = std::ranges::find(dynamic_, tag, &GElf_Dyn::d_tag);
  return found == dynamic_.end() ? std::nullopt : std::optional(found->d_un.d_val);
}

Elf_Data* ElfImage::DynamicData(int64_t tag, Elf_Type type, uint64_t size) const {
  const std::optional<uint64_t> address = DynamicValue(tag);
  return address ? DataAt(*address, type, size) : nullptr;
}

Elf_Data* ElfImage::DataAt(uint64_t address, Elf_Type type, uint64_t size) const {
  for (const GElf_Phdr& segment : segments_) {
    const uint64_t skipped = address - segment.p_vaddr;
    const uint64_t offset = segment.p_offset + skipped;
    if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz || offset >= size_) continue;
    size = std::min<uint64_t>({size, segment.p_filesz - skipped, size_ - offset});
    return elf_getdata_rawchunk(loader_view_, static_cast<int64_t>(offset), size, type);
  }
  return nullptr;
}

std::string ElfImage::BuildId() const {
  // A file of shared debug information has sections only.
  for (Elf* view : {loader_view_, section_view_}) {
    const void* id = nullptr;
    const ssize_t size = view == nullptr ? 0 : dwelf_elf_gnu_build_id(view, &id);
    if (size <= 0) continue;
    return absl::BytesToHexString({static_cast<const char*>(id), static_cast<size_t>(size)});
  }
  return "";
}

std::string_view StringAt(const Elf_Data* table, uint64_t offset) {
  if (table == nullptr || table->d_buf == nullptr || offset >= table->d_size) return "";
  const char* start = static_cast<const char*>(table->d_buf) + offset;
  return memchr(start, '\0', table->d_size - offset) == nullptr ? "" : start;
}

}  // namespace mlbpf
