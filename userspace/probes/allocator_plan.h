// The part of a file's plan that serves the malloc heap: its allocators, and its C++ operators.
#pragma once

#include "probes/plan_builder.h"

namespace mlbpf {

// Adds the symbols that PlanMallocHeap looks for.
void AskForAllocators(const ProbeOptions& options, SymbolQuery& query);

void PlanMallocHeap(const ProbeOptions& options, ObjectFile& file, PlanBuilder& builder,
                    ProbePlan& plan);

}  // namespace mlbpf
