// Tells a program whether there are breakpoints in its code, by comparing that with its files.
#pragma once

#include <fcntl.h>
#include <link.h>
#include <stdbool.h>

#include "target.h"

static int differs_from_file(struct dl_phdr_info* file, size_t size, void* unused) {
  if (file->dlpi_name[0] != '/') return 0;
  const int fd = open(file->dlpi_name, O_RDONLY);
  bool differs = false;
  for (int i = 0; i < file->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &file->dlpi_phdr[i];
    char page[4096];
    for (size_t at = 0; segment->p_flags & PF_X && at < segment->p_filesz; at += sizeof page) {
      const ssize_t length = pread(fd, page, sizeof page, segment->p_offset + at);
      if (length <= 0) _exit(92);
      differs |= memcmp(page, (char*)file->dlpi_addr + segment->p_vaddr + at, length) != 0;
    }
  }
  close(fd);
  return differs;
}

static bool is_probed(void) { return dl_iterate_phdr(differs_from_file, NULL); }
