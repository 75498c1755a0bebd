#include "cli/capture_flags.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "capture/resource_spec.h"
#include "cli/leak_flags.h"
#include "cli/listen_flags.h"
#include "front/target_flags.h"

namespace mlbpf {
namespace {

bool HasHeap(const CaptureOptions& options, const std::string& name) {
  return std::ranges::count(options.heaps, name, &Heap::name) > 0;
}

absl::Status AddBuiltInHeap(const std::string& name, SessionOptions& options) {
  RETURN_IF_ERROR(Flags::ParseWord(name, {kMallocHeap, kMmapHeap, kFdHeap, kKernelHeap}).status());
  options.capture.traces_kernel |= name == kKernelHeap;
  if (name == kMallocHeap || name == kKernelHeap || HasHeap(options.capture, name))
    return absl::OkStatus();
  options.capture.heaps.push_back(name == kMmapHeap ? MmapHeap() : FdHeap());
  options.report_mappings |= name == kMmapHeap;
  return absl::OkStatus();
}

absl::Status AddResource(const std::string& spec, CaptureOptions& options) {
  ASSIGN_OR_RETURN(Heap heap, ParseResourceSpec(spec));
  if (HasHeap(options, heap.name)) {
    return absl::InvalidArgumentError("two resources are called " + heap.name);
  }
  if (std::ranges::count(options.heaps, false, &Heap::built_in) == kMaxResources) {
    return absl::InvalidArgumentError(absl::StrCat("at most ", kMaxResources, " can be traced"));
  }
  options.heaps.push_back(std::move(heap));
  return absl::OkStatus();
}

void AddHeapFlags(Flags& flags, SessionOptions* options) {
  CaptureOptions& capture = options->capture;
  flags.Repeated("--heap", "mmap|fd|kernel", "Also trace this built-in heap; may be repeated",
                 [options](const std::string& name) { return AddBuiltInHeap(name, *options); });
  flags.Repeated("--resource", "SPEC",
                 "Also trace a pair of functions, as in db:open=db_connect,close=db_close",
                 [&capture](const std::string& spec) { return AddResource(spec, capture); });
  AddAllocatorFlags(flags, &capture);
  flags.Size("--min-size", "Leave out smaller blocks", &capture.min_size);
  flags.Size("--max-size", "Leave out larger blocks", &capture.max_size);
  flags.Switch("--keep-freed", "Keep the stacks of the most recently released blocks",
               &options->keep_freed);
}

void AddProbeFlags(Flags& flags, CaptureOptions* capture) {
  flags.Choice("--unwind", "How stacks are walked (dwarf)",
               {{"dwarf", Unwind::kDwarf},
                {"frame-pointers", Unwind::kFramePointers},
                {"user-space", Unwind::kUserSpace}},
               &capture->unwind);
  flags.Integer("--max-blocks", "Live blocks that can be recorded", 1, kMaxBlocks,
                &capture->max_blocks);
  flags.Integer("--max-sites", "Sites that can be recorded (262144)", 1, kMaxSites,
                &capture->max_sites);
  flags.Choice<std::optional<LinkMethod>>(
      "--uprobes", "How probes are attached; a self-test decides by default",
      {{"multi", LinkMethod::kMulti}, {"perf", LinkMethod::kPerf}}, &capture->link_method);
  flags.Choice<std::optional<bool>>("--returns", "How the allocator's returns are seen (sites)",
                                    {{"trampolines", true}, {"sites", false}},
                                    &capture->return_trampolines);
}

}  // namespace

void AddWatchSiteFlag(Flags& flags, CaptureOptions* capture) {
  flags.Option("--watch-site", "FUNCTION", "Name the line that overruns a block from this function",
               [capture](const std::string& function) {
                 capture->watched_site = function;
                 capture->checks_overflows = true;
                 return function.empty() ? absl::InvalidArgumentError("it cannot be empty")
                                         : absl::OkStatus();
               });
}

absl::StatusOr<std::unique_ptr<Session>> StartSession(SessionOptions options,
                                                      const SymbolizerOptions& symbols) {
  const auto symbolizer = std::make_shared<Symbolizer>(symbols);
  return Session::Create(std::move(options), symbolizer, symbolizer);
}

void AddCaptureFlags(Flags& flags, CaptureFlags* capture) {
  AddScheduleFlags(flags, &capture->schedule, &capture->no_scan);
  flags.Switch("--exact", "Trace every call, whatever it costs", &capture->exact);
  AddLeakFlags(flags, &capture->session, &capture->generate_suppressions);
  AddRecorderFlags(flags, &capture->recorder);
  AddListenFlags(flags, &capture->listen);
  AddTokenFlags(flags, &capture->listen);
  AddHeapFlags(flags, &capture->session);
  AddDepthFlag(flags, &capture->session.capture);
  AddDebugDirFlag(flags, &capture->symbols);
  AddProbeFlags(flags, &capture->session.capture);
}

}  // namespace mlbpf
