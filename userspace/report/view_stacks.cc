#include "report/view_stacks.h"

#include <functional>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "base/mix_hash.h"
#include "base/printable.h"
#include "base/short_names.h"
#include "report/calls.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

std::string CallText(const Call& call) {
  const Location& location = *call.location;
  const std::string module = call.frame->module ? call.frame->module->path : "";
  const std::string name = FunctionName(call);
  const FrameRole role = call.role();
  nlohmann::json row = {name,
                        PlaceOf(call),
                        Printable(location.file.empty() ? module : location.file),
                        call.inlined,
                        role == FrameRole::kWrapper,
                        role == FrameRole::kLibrary};
  if (name.size() > kWidestHeadlineName) row.push_back(ShortName(name, kWidestHeadlineName));
  return row.dump();
}

}  // namespace

std::string ObjectText(
    std::initializer_list<std::pair<std::string_view, std::string_view>> fields) {
  std::string text = "{";
  for (const auto& [key, value] : fields) {
    text.append(text.size() > 1 ? ",\"" : "\"").append(key).append("\":").append(value);
  }
  text += '}';
  return text;
}

std::string NameText(std::string_view name) { return nlohmann::json(Printable(name)).dump(); }

const ViewStacks::KnownFrame& ViewStacks::AddFrame(const std::shared_ptr<const Frame>& frame) {
  const auto [entry, is_new] = frames_.try_emplace(frame);
  KnownFrame& known = entry->second;
  if (!is_new) return known;
  const Module module = frame->module ? *frame->module : Module{};
  known.hash = MixHash(std::hash<std::string>()(module.path + module.build_id), frame->offset);
  for (const Call& call : CallsOf(*frame)) {
    if (!frame->runtime.empty())
      known.hash = MixHash(known.hash, std::hash<std::string>()(CallText(call)));
    const auto [position, added] =
        call_positions_.try_emplace(CallText(call), call_positions_.size());
    if (added) calls_.Next()->append(position->first);
    absl::StrAppend(&known.calls, known.calls.empty() ? "" : ",", position->second);
  }
  return known;
}

size_t ViewStacks::Add(const StackRef& stack) {
  // Links name a site by this, so it must not differ from run to run.
  uint64_t hash = stack->truncated;
  ListText calls;
  for (const auto& frame : stack->frames) {
    const KnownFrame& known = AddFrame(frame);
    hash = MixHash(hash, known.hash);
    calls.Next()->append(known.calls);
  }
  const auto [position, added] = stack_positions_.try_emplace(hash, stack_positions_.size());
  if (added) {
    absl::StrAppend(stacks_.Next(), "[\"", absl::Hex(hash), "\",",
                    stack->truncated ? "true," : "false,", calls.Text(), "]");
  }
  return position->second;
}

std::string ViewStacks::Text() const {
  return ObjectText({{"calls", calls_.Text()}, {"stacks", stacks_.Text()}});
}

}  // namespace mlbpf
