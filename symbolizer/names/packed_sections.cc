#include "symbolizer/names/packed_sections.h"

#include <lzma.h>
#include <zstd.h>

namespace mlbpf {
namespace {

constexpr uint32_t kCompressedByZstd = 2;
// The reader's limit on memory ends it before a file could claim more than this in all.
constexpr uint64_t kLargestInflatedSection = uint64_t{2} << 30;

}  // namespace

void ReplaceContents(const ElfSection& section, std::string_view bytes) {
  // libdw takes the one or the other, depending on its version.
  for (Elf_Data* data :
       {elf_getdata(section.handle, nullptr), elf_rawdata(section.handle, nullptr)}) {
    if (data == nullptr) continue;
    data->d_buf = const_cast<char*>(bytes.data());
    data->d_size = bytes.size();
    data->d_type = ELF_T_BYTE;
  }
  GElf_Shdr header = section.header;
  header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
  header.sh_size = bytes.size();
  gelf_update_shdr(section.handle, &header);
}

std::list<std::string> InflateZstdSections(const ElfImage& image) {
  std::list<std::string> inflated;
  const size_t header_size = gelf_fsize(image.section_view(), ELF_T_CHDR, 1, EV_CURRENT);
  for (const ElfSection& section : image.sections()) {
    GElf_Chdr header;
    if (!section.name.starts_with(".debug_") || gelf_getchdr(section.handle, &header) == nullptr ||
        header.ch_type != kCompressedByZstd || header.ch_size > kLargestInflatedSection) {
      continue;
    }
    const Elf_Data* packed = elf_rawdata(section.handle, nullptr);
    std::string& bytes = inflated.emplace_back(header.ch_size, '\0');
    const size_t size =
        ZSTD_decompress(bytes.data(), bytes.size(), static_cast<char*>(packed->d_buf) + header_size,
                        packed->d_size - header_size);
    if (size == bytes.size()) ReplaceContents(section, bytes);
  }
  return inflated;
}

std::string InflateMiniDebugInfo(const ElfImage& image) {
  const ElfSection* section = image.Section(".gnu_debugdata");
  const Elf_Data* packed = section ? elf_rawdata(section->handle, nullptr) : nullptr;
  lzma_stream stream = {};
  if (packed == nullptr || lzma_stream_decoder(&stream, UINT64_MAX, 0) != LZMA_OK) return "";
  stream.next_in = static_cast<const uint8_t*>(packed->d_buf);
  stream.avail_in = packed->d_size;
  std::string bytes;
  lzma_ret result = LZMA_OK;
  while (result == LZMA_OK && bytes.size() < kLargestInflatedSection / 8) {
    uint8_t piece[1 << 16];
    stream.next_out = piece;
    stream.avail_out = sizeof piece;
    result = lzma_code(&stream, LZMA_FINISH);
    bytes.append(piece, stream.next_out);
  }
  lzma_end(&stream);
  return result == LZMA_STREAM_END ? bytes : "";
}

}  // namespace mlbpf
