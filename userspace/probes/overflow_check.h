// Compares what lies behind blocks with what the probes found there when the blocks were made.
#pragma once

#include <vector>

#include "probes/record_store.h"
#include "proc/process_dir.h"

namespace mlbpf {

Overflow MeasureOverflow(const abi::OverflowEvent& event);

// Among the program's live blocks. It may be running, but its probes must stay on throughout.
// A block whose end is in swap is passed over, unless `read_swap` is set.
absl::StatusOr<std::vector<Overflow>> FindOverflows(RecordStore& records, ProgramId program,
                                                    const ProcessDir& thread, int word_size,
                                                    bool read_swap);

}  // namespace mlbpf
