#include "analysis/stack_keys.h"

#include "absl/strings/str_cat.h"

namespace mlbpf {
namespace {

absl::flat_hash_set<std::string> BuildsOf(const Process& process) {
  absl::flat_hash_set<std::string> builds;
  const auto add = [&](const Stack& stack) {
    for (const auto& frame : stack.frames) {
      if (frame->module && !frame->module->build_id.empty()) builds.insert(frame->module->build_id);
    }
  };
  for (const Site& site : process.sites) add(*site.stack);
  for (const MemoryError& finding : process.errors) add(*finding.stack);
  return builds;
}

// Without what an optimiser adds to the name of its copy: "f.part.0", "g() [clone .cold]".
std::string SourceName(const std::string& function) {
  size_t end = function.find(" [clone ");
  for (const char* suffix : {".constprop", ".isra", ".part", ".cold", ".lto_priv", ".llvm."}) {
    end = std::min(end, function.find(suffix));
  }
  return function.substr(0, end);
}

void AppendNames(const Frame& frame, std::string& key) {
  if (frame.locations.empty()) key += "\n";
  for (const Location& location : frame.locations) key += SourceName(location.function) + "\n";
}

std::string PlaceKey(const Frame& frame) {
  std::string key;
  for (const Location& location : frame.locations)
    absl::StrAppend(&key, location.file, ":", location.line, " ");
  return key;
}

}  // namespace

std::string ExactKey(const StackRef& stack) {
  std::string key;
  if (!stack) return key;
  for (const auto& frame : stack->frames) {
    const bool has_build_id = frame->module && !frame->module->build_id.empty();
    absl::StrAppend(&key, has_build_id ? frame->module->build_id : "", "+", frame->offset, "\n");
    if (has_build_id) continue;
    // A path alone does not show that the file is the same.
    if (frame->module) key += frame->module->path;
    if (!frame->runtime.empty()) key += PlaceKey(*frame);
    AppendNames(*frame, key);
  }
  return stack->truncated ? key + "..." : key;
}

RebuildKeys::RebuildKeys(const Process& before, const Process& after) {
  const absl::flat_hash_set<std::string> earlier = BuildsOf(before);
  for (const std::string& build : BuildsOf(after)) {
    if (earlier.contains(build)) common_builds_.insert(build);
  }
}

std::string RebuildKeys::Key(const StackRef& stack) const {
  std::string key;
  if (!stack) return key;
  for (const auto& frame : stack->frames) {
    if (frame->module && common_builds_.contains(frame->module->build_id)) {
      absl::StrAppend(&key, frame->module->build_id, "+", frame->offset, "\n");
    } else {
      AppendNames(*frame, key);
    }
  }
  return stack->truncated ? key + "..." : key;
}

std::vector<uint64_t> SourceOrder(const Stack& stack) {
  std::vector<uint64_t> order;
  for (const auto& frame : stack.frames) {
    for (const Location& location : frame->locations) order.push_back(location.line);
  }
  for (const auto& frame : stack.frames) order.push_back(frame->offset);
  return order;
}

}  // namespace mlbpf
