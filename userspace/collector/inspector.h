// Describes processes and cores by their inventories alone. It needs no BPF and no root.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "inventory/inspection.h"
#include "model/snapshot.h"
#include "model/symbolizer.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/file_catalog.h"
#include "target/target.h"

namespace mlbpf {

struct InspectedProcess {
  Process process;
  // By group, if they were asked for: the first bytes of a few blocks, with their addresses.
  std::vector<std::vector<std::pair<uint64_t, std::string>>> contents;
};

class Inspector {
 public:
  struct Options {
    bool read_swap = false;
    bool reads_contents = false;
    std::function<void(uint64_t done, uint64_t total)> progress;
  };

  Inspector(ElfReader& reader, Symbolizer& symbolizer, Options options);

  // If the process cannot be inspected, the note of its inventory says why.
  InspectedProcess Inspect(pid_t pid);
  // `sysroot` stands for the process's "/".
  absl::StatusOr<InspectedProcess> InspectCore(const std::string& path, const std::string& sysroot);

 private:
  void Run(Target& target, InspectionOptions options, InspectedProcess& result);

  Symbolizer& symbolizer_;
  const Options options_;
  FileCatalog files_;
};

// Adds what a snapshot has beside its processes, which are on this machine if `is_live`.
Snapshot SnapshotOfInspected(std::vector<Process> processes, bool is_live);

}  // namespace mlbpf
