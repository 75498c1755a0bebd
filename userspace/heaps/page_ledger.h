// Turns the faults of a program into the pages that it holds, and those into sites.
#pragma once

#include <span>
#include <vector>

#include "heaps/stack_table.h"
#include "model/site.h"
#include "model/stack.h"
#include "probes/events.h"
#include "probes/fault_recorder.h"
#include "probes/probe_engine.h"
#include "proc/process_dir.h"

namespace mlbpf {

// Leaves the latest touch of each page that is still the process's own memory, by address. Past
// `most`, only sampled pages stay, each for all around it. Any thread may call it.
std::vector<PageTouch> PruneTouches(const ProcessDir& thread, std::vector<PageTouch> touches,
                                    size_t most);

// The stack of a fault, without the frames of the libraries that touch memory for their callers.
StackRef StackOfFault(ProbeEngine& engine, StackTable& stacks, StackId id);

// Sums pruned touches up in at most that many sites, largest first.
std::vector<Site> PageSites(ProbeEngine& engine, StackTable& stacks,
                            std::span<const PageTouch> touches, size_t most);

}  // namespace mlbpf
