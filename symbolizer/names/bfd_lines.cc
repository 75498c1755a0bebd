#include "symbolizer/names/bfd_lines.h"

#include <sys/stat.h>
#include <unistd.h>

// bfd.h insists on having seen an autoconf header.
#define PACKAGE "mlbpf"
#include <bfd.h>

namespace mlbpf {
namespace {

// Reading by position leaves alone the file offset, which the parent's descriptor shares.
bfd* OpenDescriptor(int* fd) {
  const auto open = [](bfd*, void* stream) { return stream; };
  const auto read = [](bfd*, void* stream, void* buffer, file_ptr size, file_ptr at) -> file_ptr {
    return pread(*static_cast<int*>(stream), buffer, size, at);
  };
  const auto examine = [](bfd*, void* stream, struct stat* file) {
    return fstat(*static_cast<int*>(stream), file);
  };
  return bfd_openr_iovec("module", nullptr, open, fd, read, nullptr, examine);
}

}  // namespace

BfdLines::BfdLines(int fd) : fd_(fd) {
  [[maybe_unused]] static const unsigned int initialized = bfd_init();
  file_ = OpenDescriptor(&fd_);
  if (file_ == nullptr) return;
  file_->flags |= BFD_DECOMPRESS;
  // A file that it does not recognize has no sections.
  bfd_check_format(file_, bfd_object);
}

BfdLines::~BfdLines() {
  if (file_ != nullptr) bfd_close(file_);
}

std::vector<Location> BfdLines::Find(uint64_t address) {
  // Given a null table, libbfd cannot read compressed sections.
  static asymbol* no_symbols[] = {nullptr};
  std::vector<Location> locations;
  for (asection* section = file_ ? file_->sections : nullptr; section; section = section->next) {
    const uint64_t offset = address - bfd_section_vma(section);
    if (!(bfd_section_flags(section) & SEC_CODE) || offset >= bfd_section_size(section)) continue;
    const char* file = nullptr;
    const char* function = nullptr;
    unsigned int line = 0;
    for (bool found =
             bfd_find_nearest_line(file_, section, no_symbols, offset, &file, &function, &line);
         found; found = bfd_find_inliner_info(file_, &file, &function, &line)) {
      locations.push_back({function ? function : "", file ? file : "", line});
    }
    break;
  }
  return locations;
}

}  // namespace mlbpf
