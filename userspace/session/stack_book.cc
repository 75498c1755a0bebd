#include "session/stack_book.h"

namespace mlbpf {

void StackBook::Add(StackId id, const RawStack& stack) {
  if (stacks_.size() >= limit_ && !stacks_.contains(std::pair(stack.frames, stack.truncated)))
    return;
  std::unique_ptr<KnownStack>& known = stacks_[std::pair(stack.frames, stack.truncated)];
  if (known == nullptr) {
    Stack whole = {.truncated = stack.truncated};
    for (const RawFrame& frame : stack.frames) whole.frames.push_back(Intern(frame).frame);
    known = std::make_unique<KnownStack>(
        KnownStack{stack.frames, std::make_shared<Stack>(std::move(whole))});
  }
  by_id_.try_emplace(id, known.get());
}

StackBook::KnownFrame& StackBook::Intern(const RawFrame& frame) {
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

StackRef StackBook::Get(StackId id) {
  const auto entry = by_id_.find(id);
  if (entry == by_id_.end()) return missing_;
  KnownStack& known = *entry->second;
  if (std::exchange(known.given_out, true)) return known.stack;
  for (const RawFrame& raw : known.frames) {
    KnownFrame& frame = frames_.at(raw);
    if (!std::exchange(frame.given_out, true) && raw.module != kNoModule) {
      unnamed_[raw.module].push_back(frame.frame.get());
    }
  }
  return known.stack;
}

RawFrame StackBook::Caller(StackId id) const {
  const auto entry = by_id_.find(id);
  if (entry == by_id_.end() || entry->second->frames.empty()) return {};
  return entry->second->frames.front();
}

std::vector<RawFrame> StackBook::Frames(StackId id) const {
  const auto entry = by_id_.find(id);
  return entry == by_id_.end() ? std::vector<RawFrame>() : entry->second->frames;
}

void StackBook::Name() {
  for (const auto& [module, frames] : std::exchange(unnamed_, {})) {
    const ObjectFile& file = files_.Get(module);
    if (file.Changed()) continue;
    // A return address may already belong to the line or function after the call.
    std::vector<uint64_t> calls;
    for (const Frame* frame : frames) calls.push_back(frame->offset - 1);
    absl::StatusOr<std::vector<std::vector<Location>>> names =
        namer_.NameCode({file.fd(), file.root_fd(), file.path()}, calls);
    if (!names.ok()) continue;
    for (size_t i = 0; i < frames.size(); ++i) frames[i]->locations = std::move((*names)[i]);
  }
}

}  // namespace mlbpf
