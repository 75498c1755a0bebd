// Reads ELF and DWARF on behalf of a privileged process, which never parses them itself.
//
//   int main(int argc, char** argv) {
//     ServeIfSymbolizerChild(argc, argv);
//     ConfinedSymbolizer symbolizer({.debug_dirs = {"/srv/symbols"}});
//     ASSIGN_OR_RETURN(auto names, symbolizer.NameCode({fd, root_fd, path}, {return_address - 1}));
//
// The parsing is done by a confined copy of this program, which starts on first use. A file that
// crashes it or keeps it too long gets an error, and the next call starts another. Any thread may
// call. Calls take turns, but one that would wait behind a slow file gets a child of its own.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "model/symbolizer.h"
#include "symbolizer/elf/elf_reader.h"
#include "symbolizer/names/answer_cache.h"
#include "symbolizer/names/debuginfod.h"

namespace mlbpf {

struct SymbolizerOptions {
  // Searched for debug files after the target's root directory and our own.
  std::vector<std::string> debug_dirs;
  bool asks_debuginfod = HasDebuginfodServers();  // For the files that are found nowhere else.
  std::chrono::milliseconds time_limit = std::chrono::seconds(60);  // For each request.
  uint64_t memory_limit = uint64_t{4} << 30;
  std::string cache_dir = UsualCacheDir();  // For unwind tables and names. Empty: none.
  // Told when a module goes without a debug file that may exist. May be null.
  std::function<void(const absl::Status&)> on_debug_file_error;
};

class ConfinedSymbolizer : public ElfReader, public Symbolizer {
 public:
  explicit ConfinedSymbolizer(SymbolizerOptions options);
  ~ConfinedSymbolizer() override;

  absl::StatusOr<std::vector<std::vector<Location>>> NameCode(
      const ModuleFile& module, const std::vector<uint64_t>& elf_addresses) override;
  absl::StatusOr<std::optional<DataSymbol>> NameData(const ModuleFile& module,
                                                     uint64_t elf_address) override;
  absl::StatusOr<std::vector<Variable>> ListVariables(const ModuleFile& module) override;
  absl::StatusOr<std::vector<std::string>> Demangle(
      const std::vector<std::string>& symbols) override;
  void Forget(const FileIdentity& file) override;
  void Cancel() override;

  absl::StatusOr<ElfSummary> Summarize(int fd, const SymbolQuery& query) override;
  absl::StatusOr<UnwindTable> ReadUnwindTable(int fd) override;
  absl::StatusOr<std::vector<ImportSlot>> ReadImports(int fd) override;
  absl::StatusOr<std::vector<std::string>> ListFunctions(int fd) override;

  // 0 while there is no child. Others may reap it, as waitpid(-1) does.
  pid_t child_pid() const;

 private:
  class Client;
  class Clients;
  std::unique_ptr<Clients> clients_;
};

// In the children, which read and fetch files, this never returns. Call it first in main.
void ServeIfSymbolizerChild(int argc, char** argv);

}  // namespace mlbpf
