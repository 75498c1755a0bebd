#include "heaps/stack_table.h"

#include <algorithm>
#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "base/mix_hash.h"

namespace mlbpf {
namespace {

// The ids that the probes give are odd.
StackId ShortenedId(StackId id) { return StackId{static_cast<uint64_t>(id) & ~uint64_t{1}}; }

bool IsHeld(const StackRef& stack) { return stack.use_count() > 1; }

}  // namespace

void StackTable::Add(StackId id, const RawStack& stack) {
  // A probe that was preempted may send a stack after its process and its files have gone.
  if (std::ranges::any_of(stack.frames, [&](const RawFrame& frame) {
        return frame.module != kNoModule && !files_.Has(frame.module);
      })) {
    return;
  }
  if (stacks_.size() >= limit_ && !stacks_.contains(std::pair(stack.frames, stack.truncated)))
    return;
  std::unique_ptr<KnownStack>& known = stacks_[std::pair(stack.frames, stack.truncated)];
  if (known == nullptr) {
    Stack whole = {.truncated = stack.truncated};
    for (const RawFrame& frame : stack.frames) whole.frames.push_back(Intern(frame).frame);
    known = std::make_unique<KnownStack>(
        KnownStack{stack.frames, std::make_shared<Stack>(std::move(whole))});
  }
  known->is_recent = true;
  known->ids += by_id_.try_emplace(id, known.get()).second;
}

// No address has the highest bit.
RawFrame StackTable::RuntimeFrame(const std::string& runtime, const Location& location) {
  const std::hash<std::string> hash;
  const uint64_t key = MixHash(
      MixHash(MixHash(0, hash(location.function)), hash(runtime + location.file)), location.line);
  const RawFrame raw = {kNoModule, key | uint64_t{1} << 63};
  std::shared_ptr<Frame>& frame = frames_[raw].frame;
  if (frame == nullptr)
    frame = std::make_shared<Frame>(Frame{.locations = {location}, .runtime = runtime});
  return raw;
}

void StackTable::Forget(StackId id) {
  for (const StackId each : {id, ShortenedId(id)}) {
    if (const auto entry = by_id_.extract(each)) has_unused_stacks_ |= --entry.mapped()->ids == 0;
  }
}

StackTable::KnownFrame& StackTable::Intern(const RawFrame& frame) {
  KnownFrame& known = frames_[frame];
  if (known.frame != nullptr) return known;
  std::shared_ptr<const Module>& module = modules_[frame.module];
  if (module == nullptr && frame.module != kNoModule) {
    const ObjectFile& file = files_.Get(frame.module);
    module = std::make_shared<Module>(Module{file.path(), file.summary().build_id});
  }
  known.frame = std::make_shared<Frame>(Frame{module, frame.offset});
  return known;
}

StackRef StackTable::Get(StackId id) {
  const auto entry = by_id_.find(id);
  if (entry == by_id_.end()) return missing_;
  KnownStack& known = *entry->second;
  if (std::exchange(known.given_out, true)) return known.stack;
  for (const RawFrame& raw : known.frames) WantName(raw, frames_.at(raw));
  return known.stack;
}

StackRef StackTable::GetAbove(StackId id, absl::FunctionRef<bool(ObjectFile&)> is_skipped) {
  const auto entry = by_id_.find(id);
  if (entry != by_id_.end() && !by_id_.contains(ShortenedId(id))) {
    const KnownStack& whole = *entry->second;
    const auto first = std::ranges::find_if(whole.frames, [&](const RawFrame& frame) {
      return frame.module == kNoModule || !is_skipped(files_.Get(frame.module));
    });
    Add(ShortenedId(id),
        {{first == whole.frames.end() ? whole.frames.begin() : first, whole.frames.end()},
         whole.stack->truncated});
  }
  return Get(ShortenedId(id));
}

void StackTable::WantName(const RawFrame& raw, KnownFrame& frame) {
  if (!std::exchange(frame.given_out, true) && raw.module != kNoModule) {
    unnamed_[raw.module].push_back(frame.frame);
  }
}

RawFrame StackTable::Caller(StackId id) const {
  const auto entry = by_id_.find(id);
  if (entry == by_id_.end() || entry->second->frames.empty()) return {};
  return entry->second->frames.front();
}

std::vector<RawFrame> StackTable::Frames(StackId id) const {
  const auto entry = by_id_.find(id);
  return entry == by_id_.end() ? std::vector<RawFrame>() : entry->second->frames;
}

bool StackTable::IsTruncated(StackId id) const {
  const auto entry = by_id_.find(id);
  return entry == by_id_.end() || entry->second->stack->truncated;
}

void StackTable::StartNaming() {
  for (auto& [module, frames] : std::exchange(unnamed_, {})) {
    symbolizer_.Start(files_.Get(module), std::move(frames));
  }
}

void StackTable::Name(absl::Duration timeout) {
  StartNaming();
  symbolizer_.Collect(timeout);
}

void StackTable::StartNamingAllIn(const std::set<ModuleId>& modules) {
  for (auto& [raw, frame] : frames_) {
    if (modules.contains(raw.module)) WantName(raw, frame);
  }
  StartNaming();
}

void StackTable::DropUnheld(absl::FunctionRef<bool(const KnownStack&)> may_go) {
  const auto goes = [&](const auto& entry) {
    return !IsHeld(entry.second->stack) && may_go(*entry.second);
  };
  absl::erase_if(by_id_, goes);
  absl::erase_if(stacks_, goes);
  absl::erase_if(frames_, [](const auto& entry) { return entry.second.frame.use_count() == 1; });
}

void StackTable::DropStale(const std::set<ModuleId>& modules_of_older_programs) {
  const auto rules_them_out = [&](const RawFrame& frame) {
    return frame.module != kNoModule && !modules_of_older_programs.contains(frame.module);
  };
  DropUnheld([&](const KnownStack& known) {
    return !known.is_recent && std::ranges::any_of(known.frames, rules_them_out);
  });
  for (const auto& [key, known] : stacks_) known->is_recent = false;
}

// The kernel sends a walked stack only once. So a module's stacks go all together, when its id
// goes.
std::set<ModuleId> StackTable::DropUnused(std::set<ModuleId> unused) {
  if (unused.empty() && !has_unused_stacks_) return unused;
  has_unused_stacks_ = false;
  for (const auto& [key, known] : stacks_) {
    if (!IsHeld(known->stack)) continue;
    has_unused_stacks_ |= known->ids == 0;
    for (const RawFrame& frame : known->frames) unused.erase(frame.module);
  }
  const auto is_unused = [&](const RawFrame& frame) { return unused.contains(frame.module); };
  DropUnheld([&](const KnownStack& known) {
    return known.ids == 0 || std::ranges::any_of(known.frames, is_unused);
  });
  absl::erase_if(frames_, [&](const auto& entry) { return is_unused(entry.first); });
  for (const ModuleId module : unused) {
    modules_.erase(module);
    unnamed_.erase(module);
  }
  return unused;
}

}  // namespace mlbpf
