// What a ConfinedSymbolizer and its child say to each other. A request is a Request and its
// arguments, with at most one descriptor. A reply is a status code, then the result or a message.
#pragma once

#include <string>
#include <tuple>

#include "symbolizer/names/symbolizer.h"
#include "symbolizer/names/wire.h"

namespace mlbpf {

// The child's argv is this and its memory limit.
inline constexpr char kChildName[] = "mlbpf-symbolizer";
inline constexpr int kChildSocket = 3;

enum class Request : uint8_t {
  kSummarize,        // file, SymbolQuery -> ElfSummary
  kReadUnwindTable,  // file -> UnwindTable
  kReadImports,      // file -> ImportSlots
  kListFunctions,    // file -> strings
  kOpenModule,       // file, module number -> optional WantedFile
  kOfferFile,        // file, module number -> optional WantedFile; an error if it is the wrong one
  kWantSplitUnits,   // module number, addresses -> WantedUnits
  kOfferSplitUnit,   // file, module number, address -> true; an error if it is the wrong one
  kNameCode,         // module number, addresses -> Locations for each
  kNameData,         // module number, address -> optional DataSymbol
  kListVariables,    // module number -> Variables
  kDemangle,         // strings -> strings
  kCloseModule,      // module number -> whether it was open
};

// A file with debug information. The child can open nothing, so it asks. Either field may be empty.
struct WantedFile {
  std::string build_id;
  std::string name;
};

// The split unit of DWARF that describes an address.
struct WantedUnit {
  uint64_t address = 0;
  std::string path;
};

inline auto Fields(WantedUnit& v) { return std::tie(v.address, v.path); }
inline auto Fields(WantedFile& v) { return std::tie(v.build_id, v.name); }
inline auto Fields(Location& v) { return std::tie(v.function, v.file, v.line, v.symbol, v.callee); }
inline auto Fields(DataSymbol& v) { return std::tie(v.name, v.offset); }
inline auto Fields(Variable& v) { return std::tie(v.name, v.address, v.size); }
inline auto Fields(SymbolQuery& v) { return std::tie(v.names, v.suffixes, v.source_names); }
inline auto Fields(ImportSlot& v) { return std::tie(v.address, v.name); }
inline auto Fields(UnwindTable& v) { return std::tie(v.rows, v.functions, v.saved_slots); }
inline auto Fields(UsdtMark& v) { return std::tie(v.provider, v.name, v.arguments, v.address); }
inline auto Fields(ElfSymbol& v) {
  return std::tie(v.name, v.address, v.size, v.function, v.global);
}
inline auto Fields(ElfSummary& v) {
  return std::tie(v.word_size, v.machine, v.build_id, v.checksum, v.soname, v.has_interpreter,
                  v.written_in_go, v.translator, v.dynamic_address, v.segments, v.symbols, v.marks);
}

}  // namespace mlbpf
