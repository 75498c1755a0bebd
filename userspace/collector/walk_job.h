// One walk of a heap under a budget. It owns all that it uses but the tracer's maps and the
// symbolizer, so it runs on another thread, and can outlive its process.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "base/file_identity.h"
#include "collector/aimed_window.h"
#include "collector/inspector.h"
#include "model/block.h"
#include "model/symbolizer.h"
#include "probes/events.h"
#include "probes/probed_process.h"
#include "probes/record_store.h"
#include "symbolizer/elf/elf_reader.h"

namespace mlbpf {

struct WalkJob {
  // The records of a process that is traced all the time.
  struct Records {
    RecordStore& store;
    const ProgramId program;
    const Epoch epoch;
  };

  const pid_t pid;
  ElfReader& reader;
  Symbolizer& symbolizer;
  Inspector::Options options;
  absl::Duration time_limit;
  std::vector<uint64_t> known_lost;
  AimedWindow window;  // It is empty if none came before.
  std::optional<Records> records;
  std::atomic<bool> is_cancelled = false;

  // RunWalk sets the rest.
  uint64_t began_ns = 0;
  InspectedProcess result;
  // With records, the sightings are of these blocks, and otherwise of the window's.
  std::vector<RawBlock> sampled;
  std::vector<std::pair<StackId, const Block*>> traced_losses;
  std::vector<FileIdentity> files;
};

void RunWalk(WalkJob& job);

}  // namespace mlbpf
