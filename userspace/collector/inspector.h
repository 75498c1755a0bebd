// Describes processes and cores by their inventories alone. It needs no BPF and no root.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/file_identity.h"
#include "base/status.h"
#include "collector/process_state.h"
#include "inventory/inspection.h"
#include "inventory/sightings.h"
#include "model/block.h"
#include "model/snapshot.h"
#include "model/symbolizer.h"
#include "proc/process_dir.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/code_map.h"
#include "target/file_catalog.h"
#include "target/register_reader.h"
#include "target/target.h"

namespace mlbpf {

struct InspectedProcess {
  Process process;
  // By group, if they were asked for: the first bytes of a few blocks, with their addresses.
  std::vector<std::vector<std::pair<uint64_t, std::string>>> contents;
  // These are as Inspection has them.
  std::vector<Block> lost;
  std::vector<Sighting> sightings;
  uint64_t surveyed_ns = 0;
};

class Inspector {
 public:
  struct Options {
    bool read_swap = false;
    bool reads_contents = false;
    std::function<void(uint64_t done, uint64_t total)> progress;
    RegisterReader* registers = nullptr;  // By default, /proc shows what it can of them.
    std::function<absl::Status()> may_go_on = absl::OkStatus;
    int64_t most_bytes = INT64_MAX;  // Of mlbpf's memory.
    bool needs_walker = false;
    bool inspects_exits = false;  // InspectExiting needs more of each file.
  };

  Inspector(ElfReader& reader, Symbolizer& symbolizer, Options options);

  // If the process cannot be inspected, the note of its inventory says why.
  InspectedProcess Inspect(pid_t pid, InspectionQuestions questions = {});
  // The same for a process whose last thread is held at its exit.
  InspectedProcess InspectExiting(pid_t pid, const ProcessState& state);
  // The files that the symbolizer may have kept open.
  std::vector<FileIdentity> ListFiles() const;
  // `sysroot` stands for the process's "/".
  absl::StatusOr<InspectedProcess> InspectCore(const std::string& path, const std::string& sysroot);

 private:
  InspectedProcess InspectLive(pid_t pid, const ProcessState& state, InspectionQuestions questions);
  void Run(Target& target, InspectionOptions options, InspectedProcess& result);
  void AddGoSites(const ProcessDir& thread, const CodeMap& code, Process& process);

  Symbolizer& symbolizer_;
  const Options options_;
  FileCatalog files_;
};

// Adds what a snapshot has beside its processes, which are on this machine if `is_live`.
Snapshot SnapshotOfInspected(std::vector<Process> processes, bool is_live);

}  // namespace mlbpf
