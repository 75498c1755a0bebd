#include "runtimes/python_frames.h"

#include <algorithm>
#include <utility>

#include "runtimes/python_code.h"

namespace mlbpf {
namespace {

// A program may compile new code for ever.
constexpr size_t kMostCodeBytes = 32 << 20;

// The compiler moves the rare paths of a function to a part without a symbol. That part starts
// with the function's frame already made.
bool MayBeColdEval(const PythonBuild& build, const ObjectFile& file, uint64_t address) {
  const std::optional<AddressRange> part = file.FunctionAt(address);
  UnwindRow first = file.unwind_table().RowAt(part ? part->start : 0);
  const UnwindRow body = file.unwind_table().RowAt((build.eval[0].start + build.eval[0].end) / 2);
  first.address = body.address;
  return part && first == body;
}

// The positions of the native frames that run bytecode.
std::vector<size_t> FindEvals(const PythonBuild& build, const ObjectFile& file,
                              const RawStack& native, size_t runs) {
  std::vector<size_t> certain, possible;
  for (size_t i = 0; i < native.frames.size(); ++i) {
    if (native.frames[i].module != build.module) continue;
    const uint64_t address = native.frames[i].offset - 1;
    const bool is_eval =
        std::ranges::any_of(build.eval, [&](AddressRange part) { return part.Contains(address); });
    if (is_eval) certain.push_back(i);
    if (is_eval || MayBeColdEval(build, file, address)) possible.push_back(i);
  }
  return certain.size() < runs && possible.size() <= runs ? possible : certain;
}

}  // namespace

void PythonFrames::Note(const PythonBuild& build, const ObjectFile& interpreter,
                        PythonCodePart part) {
  if (part.part >= abi::kPythonParts || bytes_ > kMostCodeBytes) return;
  Code& code = codes_[part.code];
  code.first_line = part.first_line;
  std::string& bytes = code.parts[part.part];
  if (part.offset != bytes.size()) return;
  // The code of frozen modules is in the interpreter's file, and a page of that may not be mapped
  // yet.
  if (part.bytes.empty()) {
    const uint64_t start = part.object - build.bias + part.offset;
    part.bytes = interpreter.InitialBytes({start, start + abi::kLongestPythonText});
  }
  bytes += part.bytes;
  bytes_ += part.bytes.size() + sizeof(Code);
}

Location PythonFrames::LocationOf(const PythonBuild& build, const abi::PythonFrame& frame) const {
  const auto code = codes_.find(frame.code);
  if (code == codes_.end()) return {};
  const auto& [first_line, parts] = code->second;
  return {DecodePythonText(build, parts[abi::kPythonName]),
          DecodePythonText(build, parts[abi::kPythonFile]),
          PythonLineAt(build, parts[abi::kPythonLines], first_line, frame.offset)};
}

RawStack PythonFrames::Merge(const PythonBuild& build, const ObjectFile& interpreter,
                             const RawStack& native, const std::vector<abi::PythonFrame>& frames,
                             Namer name) const {
  // From 3.11 on, Python calls Python without a native call. Its first frame has a mark, and
  // from 3.12 a shim.
  std::vector<std::vector<Location>> runs(1);
  for (const abi::PythonFrame& frame : frames) {
    // Some versions put a frame of this file between a class's caller and its __init__.
    if (const Location location = LocationOf(build, frame);
        frame.code != 0 && location.file != "__init__")
      runs.back().push_back(location);
    if (build.minor == 10 || frame.code == 0 || (build.minor == 11 && frame.mark != 0))
      runs.emplace_back();
  }
  while (!runs.empty() && runs.back().empty()) runs.pop_back();
  const std::vector<size_t> evals = FindEvals(build, interpreter, native, runs.size());
  if (evals.empty() && !native.frames.empty()) return native;

  RawStack merged = {.truncated = native.truncated};
  size_t run = 0;
  const auto add_run = [&] {
    for (const Location& location : runs[run++]) merged.frames.push_back(name(location));
  };
  for (size_t i = 0; i < native.frames.size(); ++i) {
    if (run < std::min(runs.size(), evals.size()) && evals[run] == i) {
      add_run();
      while (i == evals.back() && run < runs.size() && !native.truncated) add_run();
    }
    merged.frames.push_back(native.frames[i]);
  }
  while (run < runs.size()) add_run();
  return merged;
}

}  // namespace mlbpf
