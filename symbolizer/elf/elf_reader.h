// All that tracing needs to know about an ELF file. Addresses are ELF virtual addresses.
//
//   ASSIGN_OR_RETURN(ElfSummary libc, reader.Summarize(fd, {.names = {"malloc", "free"}}));
//
// No call moves or closes the descriptor that it is given.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/address_range.h"
#include "base/status.h"
#include "symbolizer/elf/unwind_table.h"

namespace mlbpf {

struct LoadSegment {
  AddressRange range;  // In memory, so with its zeroed tail.
  uint64_t file_offset = 0;
  uint64_t file_size = 0;
  bool writable = false;
  bool executable = false;
};

// A defined function or object. Indirect functions are left out: their address is the resolver's.
struct ElfSymbol {
  std::string name;  // As stored, without a version.
  uint64_t address = 0;
  uint64_t size = 0;
  bool function = false;
  bool global = false;  // Or weak.
};

struct UsdtMark {
  std::string provider;
  std::string name;
  std::string arguments;  // Such as "8@%rdi 8@$16".
  uint64_t address = 0;
};

// Which symbols a summary should hold. They come from .dynsym and .symtab.
struct SymbolQuery {
  std::vector<std::string> names;
  std::vector<std::string> suffixes;  // These also match clones, such as "f.constprop.0".
  // Functions as a user writes them: also "db::connect" for every overload of that C++ function.
  // A match is reported under the name that was asked for.
  std::vector<std::string> source_names;
};

struct ElfSummary {
  int word_size = 8;
  uint16_t machine = 0;   // EM_*
  std::string build_id;   // Lower-case hex.
  uint32_t checksum = 0;  // Of the whole file, if it has no build id.
  std::string soname;
  bool has_interpreter = false;
  bool written_in_go = false;
  std::string translator;        // Its name, if the file is a program that translates code.
  uint64_t dynamic_address = 0;  // Of PT_DYNAMIC, or 0.
  std::vector<LoadSegment> segments;
  std::vector<ElfSymbol> symbols;
  std::vector<UsdtMark> marks;
};

// A slot of the global offset table, and the symbol whose address the loader puts there.
struct ImportSlot {
  uint64_t address = 0;
  std::string name;
};

class ElfReader {
 public:
  virtual ~ElfReader() = default;

  // Needs only the program headers: a file whose sections are cut off or corrupt still gives its
  // segments, build id, dynamic symbols and unwind table.
  virtual absl::StatusOr<ElfSummary> Summarize(int fd, const SymbolQuery& query) = 0;
  virtual absl::StatusOr<UnwindTable> ReadUnwindTable(int fd) = 0;
  virtual absl::StatusOr<std::vector<ImportSlot>> ReadImports(int fd) = 0;
  // Every defined function, demangled and without its parameters, to suggest a near name.
  virtual absl::StatusOr<std::vector<std::string>> ListFunctions(int fd) = 0;
};

}  // namespace mlbpf
