#include "heaps/runtime_stacks.h"

#include <algorithm>
#include <utility>

#include "base/mix_hash.h"
#include "model/runtime.h"

namespace mlbpf {

RuntimeStacks::~RuntimeStacks() {
  for (const StackId id : ids_) stacks_.Forget(id);
}

const Jit* RuntimeStacks::jit() const {
  return process_.runtime() == kNode   ? &NodeJit()
         : process_.runtime() == kJava ? &JavaJit()
                                       : nullptr;
}

void RuntimeStacks::Add(StackId id, const RawStack& stack) {
  if (jit() == nullptr) {
    stacks_.Add(id, stack);
  } else if (!ids_.contains(id) || stacks_.Frames(id).empty()) {
    Refresh();
    AddWithJitNames(id, stack);
  }
  ids_.insert(id);
}

void RuntimeStacks::AddWithJitNames(StackId id, RawStack stack) {
  constexpr size_t kMostPartlyNamed = 20'000;
  RawStack named = stack;
  bool lacks_names = false;
  for (RawFrame& frame : named.frames) {
    if (frame.module != kNoModule) continue;
    const std::string name = perf_map_->map().NameAt(frame.offset - 1);
    lacks_names |= name.empty();
    if (!name.empty()) frame = stacks_.RuntimeFrame(process_.runtime(), jit()->parse_name(name));
  }
  stacks_.Add(id, named);
  if (lacks_names && partly_named_.size() < kMostPartlyNamed) partly_named_[id] = std::move(stack);
}

void RuntimeStacks::Refresh() {
  if (jit() == nullptr) return;
  if (!perf_map_) perf_map_.emplace(ProcessDir(process_.anchor()), jit()->appends_to_map);
  const bool was_found = perf_map_->is_found();
  // A map that is appended to names each piece of code before that runs.
  if (!perf_map_->Refresh() || (was_found && jit()->appends_to_map)) return;
  for (auto& [id, stack] : std::exchange(partly_named_, {})) {
    stacks_.Forget(id);
    AddWithJitNames(id, std::move(stack));
  }
}

void RuntimeStacks::Note(const PythonCodePart& part) {
  const absl::StatusOr<PythonBuild>& build = process_.python();
  if (build.ok()) python_.Note(*build, engine_.files().Get(build->module), part);
}

void RuntimeStacks::Add(const PythonStack& stack) {
  const absl::StatusOr<PythonBuild>& build = process_.python();
  RawStack whole = {stacks_.Frames(stack.native), stacks_.IsTruncated(stack.native)};
  if (build.ok()) {
    whole = python_.Merge(
        *build, engine_.files().Get(build->module), whole, stack.frames,
        [&](const Location& location) { return stacks_.RuntimeFrame(kPython, location); });
  }
  whole.truncated |= stack.truncated;
  stacks_.Add(stack.id, whole);
  ids_.insert(stack.id);
}

void RuntimeStacks::AddTo(Process& process) {
  if (!process_.runtime().empty()) process.runtime = process_.runtime();
  if (absl::IsUnimplemented(process_.python().status()))
    process.runtime_note = std::string(process_.python().status().message());
  if (perf_map_ && !perf_map_->is_found() && jit() != nullptr)
    process.runtime_note = jit()->how_to_get_names;
  if (process_.runtime() != kGo || process_.HasExited() ||
      std::ranges::any_of(process.sites, IsProfileSite))
    return;
  for (const GoSite& site : go_profile_.Read(ProcessDir(process_.anchor()), process_.code())) {
    auto id = static_cast<uint64_t>(process_.program());
    for (const RawFrame& frame : site.stack.frames) id = MixHash(id, frame.offset);
    Add(StackId{id | 1}, site.stack);
    process.sites.push_back(site.With(stacks_.Get(StackId{id | 1})));
  }
}

}  // namespace mlbpf
