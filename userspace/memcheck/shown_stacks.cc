#include "memcheck/shown_stacks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/frame_roles.h"
#include "analysis/valgrind_rules.h"
#include "base/printable.h"

namespace mlbpf {
namespace {

// What would end the line, start a comment or upset a terminal becomes a wildcard.
std::string PatternFor(std::string name) {
  const bool is_printable = Printable(name) == name;
  for (char& byte : name) {
    if (byte == '#' || (!is_printable && (byte < ' ' || byte > '~'))) byte = '?';
  }
  return name;
}

std::string ReadableOperator(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const bool is_new = symbol[2] == 'n';
  const auto has = [&](const char* part) { return symbol.find(part) != symbol.npos; };
  return absl::StrCat("operator ", is_new ? "new" : "delete", symbol[3] == 'a' ? "[]" : "",
                      is_new ? "(unsigned long" : "(void*", has("Pvm") ? ", unsigned long" : "",
                      has("align_val_t") ? ", std::align_val_t" : "",
                      has("nothrow_t") ? ", std::nothrow_t const&" : "", ")");
}

}  // namespace

Stack CutStack(const Stack& stack, int callers) {
  Stack cut = stack;
  cut.frames.resize(std::min<size_t>(cut.frames.size(), callers - 1));
  return cut;
}

std::string StackKey(const Stack& stack, int callers) {
  std::string key = AllocatorFunctionOf(stack);
  for (const auto& frame : CutStack(stack, callers).frames)
    absl::StrAppend(&key, "\n", frame->module ? frame->module->path : "", "+", frame->offset);
  return key;
}

std::vector<ShownFrame> ShowCallers(const Stack& stack) {
  const std::vector<ValgrindFrame> names = ValgrindFramesOf(stack);
  std::vector<ShownFrame> frames;
  for (const Call& call : CallsAboveStart(stack)) {
    const ValgrindFrame& name = names[frames.size()];
    // valgrind shows an address within the call.
    frames.push_back({call.frame->offset - 1, call.frame->module ? call.frame->module->path : "",
                      *call.location,
                      name.function != kUnknownToValgrind ? "fun:" + PatternFor(name.function)
                      : call.frame->module                ? "obj:" + PatternFor(name.object)
                                                          : "obj:*"});
    if (call.inlined) frames.back().place.function = name.function;
  }
  return frames;
}

std::vector<ShownFrame> ShowStack(const Stack& stack) {
  const std::string function = AllocatorFunctionOf(stack);
  // For any other, valgrind may have another frame or two. A rule should work there too.
  const bool is_one_frame = function == "malloc" || function == "calloc" || function == "free" ||
                            function.starts_with("_Z");
  std::vector<ShownFrame> frames = ShowCallers(stack);
  const char* any = frames.empty() ? "fun:*" : "...";
  frames.insert(frames.begin(), {.place = {ReadableOperator(function)},
                                 .pattern = is_one_frame ? "fun:" + function : any});
  return frames;
}

}  // namespace mlbpf
