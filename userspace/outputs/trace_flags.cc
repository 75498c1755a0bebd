#include "outputs/trace_flags.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "app/target_flags.h"
#include "heaps/heap.h"
#include "heaps/resource_spec.h"
#include "model/site.h"
#include "outputs/leak_flags.h"
#include "outputs/name_flags.h"
#include "probes/heap_spec.h"
#include "probes/links.h"

namespace mlbpf {
namespace {

bool HasHeap(const ProbeOptions& options, const std::string& name) {
  return std::ranges::count(options.heaps, name, &HeapSpec::name) > 0;
}

std::vector<std::string> OptionalHeaps() {
  std::vector<std::string> names;
  for (const HeapKind& kind : HeapKinds()) {
    if (kind.is_optional) names.push_back(kind.name);
  }
  return names;
}

absl::Status AddBuiltInHeap(const std::string& name, ProbeOptions& options) {
  // The malloc heap is traced anyway.
  std::vector<std::string> names = OptionalHeaps();
  names.insert(names.begin(), kMallocHeap);
  RETURN_IF_ERROR(Flags::ParseWord(name, names).status());
  EnableHeap(name, options);
  return absl::OkStatus();
}

absl::Status AddResource(const std::string& spec, ProbeOptions& options) {
  ASSIGN_OR_RETURN(HeapSpec heap, ParseResourceSpec(spec));
  if (HasHeap(options, heap.name)) {
    return absl::InvalidArgumentError("two resources are called " + heap.name);
  }
  if (std::ranges::count(options.heaps, false, &HeapSpec::built_in) == kMaxResources) {
    return absl::InvalidArgumentError(absl::StrCat("at most ", kMaxResources, " can be traced"));
  }
  options.heaps.push_back(std::move(heap));
  return absl::OkStatus();
}

void AddHeapFlags(Flags& flags, CollectorOptions* options) {
  ProbeOptions& probes = options->probes;
  flags.Repeated("--heap", absl::StrJoin(OptionalHeaps(), "|"),
                 "Also trace this built-in heap; may be repeated",
                 [&probes](const std::string& name) { return AddBuiltInHeap(name, probes); });
  flags.Repeated("--resource", "SPEC",
                 "Also trace a pair of functions, as in db:open=db_connect,close=db_close",
                 [&probes](const std::string& spec) { return AddResource(spec, probes); });
  AddAllocatorFlags(flags, &probes);
  flags.Size("--min-size", "Leave out smaller blocks", &probes.min_size);
  flags.Size("--max-size", "Leave out larger blocks", &probes.max_size);
  flags.Switch("--keep-freed", "Keep the stacks of the most recently released blocks",
               &options->keep_freed);
}

void AddProbeFlags(Flags& flags, ProbeOptions* probes) {
  flags.Choice("--unwind", "How stacks are walked (dwarf)",
               {{"dwarf", Unwind::kDwarf},
                {"frame-pointers", Unwind::kFramePointers},
                {"user-space", Unwind::kUserSpace}},
               &probes->unwind);
  flags.Integer("--max-blocks", "Live blocks that can be recorded", 1, kMaxBlocks,
                &probes->max_blocks);
  flags.Integer("--max-sites", "Sites that can be recorded (262144)", 1, kMaxSites,
                &probes->max_sites);
  flags.Choice<std::optional<LinkMethod>>(
      "--uprobes", "How probes are attached; a self-test decides by default",
      {{"multi", LinkMethod::kMulti}, {"perf", LinkMethod::kPerf}}, &probes->link_method);
  flags.Choice<std::optional<bool>>("--returns", "How the allocator's returns are seen (sites)",
                                    {{"trampolines", true}, {"sites", false}},
                                    &probes->return_trampolines);
}

}  // namespace

void AddWatchSiteFlag(Flags& flags, ProbeOptions* probes) {
  flags.Option("--watch-site", "FUNCTION", "Name the line that overruns a block from this function",
               [probes](const std::string& function) {
                 probes->watched_site = function;
                 probes->checks_overflows = true;
                 return function.empty() ? absl::InvalidArgumentError("it cannot be empty")
                                         : absl::OkStatus();
               });
}

absl::Status StartCollector(Runner& runner, CollectorOptions options,
                            const SymbolizerOptions& symbols) {
  const auto symbolizer = std::make_shared<ConfinedSymbolizer>(symbols);
  return runner.StartCollector(std::move(options), symbolizer, symbolizer);
}

absl::StatusOr<CollectorOptions> CollectorOptionsOf(const TraceFlags& flags) {
  CollectorOptions options = flags.collector;
  if (options.probes.min_size > options.probes.max_size) {
    return absl::InvalidArgumentError("--min-size is above --max-size, which leaves no block");
  }
  if (options.probes.faults == Faults::kAll && HasHeap(options.probes, kPagesHeap)) {
    return absl::InvalidArgumentError("--heap pages does not go with a resource of that name");
  }
  options.scan = !flags.no_scan;
  if (!options.scan && (options.explain || flags.generate_suppressions)) {
    return absl::InvalidArgumentError(
        "--why and --gen-suppressions need the scan that --no-scan turns off");
  }
  // Descriptors are always listed one by one.
  options.keep_blocks = flags.outputs.needs_blocks() || options.keep_freed ||
                        std::ranges::count(options.probes.heaps, kFdHeap, &HeapSpec::name) > 0;
  return options;
}

void AddTraceFlags(Flags& flags, TraceFlags* probes) {
  AddScheduleFlags(flags, &probes->schedule, &probes->no_scan);
  AddNoInspectFlag(flags, &probes->collector);
  flags.Switch("--exact", "Trace every call, whatever it costs", &probes->exact);
  AddLeakFlags(flags, &probes->collector, &probes->generate_suppressions);
  AddOutputFlags(flags, &probes->outputs);
  AddListenFlags(flags, &probes->listen);
  AddTokenFlags(flags, &probes->listen);
  AddHeapFlags(flags, &probes->collector);
  AddDepthFlag(flags, &probes->collector.probes);
  AddDebugDirFlag(flags, &probes->symbols);
  AddProbeFlags(flags, &probes->collector.probes);
}

}  // namespace mlbpf
