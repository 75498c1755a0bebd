#pragma once

#include <vector>

#include "model/stack.h"

struct bfd;

namespace mlbpf {

// Functions, files and lines from DWARF, by libbfd.
class BfdLines {
 public:
  // The descriptor must outlive this.
  explicit BfdLines(int fd);
  BfdLines(const BfdLines&) = delete;
  BfdLines& operator=(const BfdLines&) = delete;
  ~BfdLines();

  // Innermost first, with names still mangled. Empty if the address has no debug information.
  std::vector<Location> Find(uint64_t address);

 private:
  int fd_;
  bfd* file_ = nullptr;
};

}  // namespace mlbpf
