// Names the Python frames that the probes send, and merges them with the native ones.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "bpf/abi.h"
#include "model/stack.h"
#include "runtimes/python.h"
#include "target/object_file.h"
#include "target/raw_stack.h"

namespace mlbpf {

// Some bytes of one of the objects that describe a code object.
struct PythonCodePart {
  uint64_t code = 0;
  uint64_t object = 0;
  uint32_t first_line = 0;
  uint32_t part = 0;
  uint32_t offset = 0;
  std::string bytes;  // Empty if they were not in memory.
};

// Those of one program.
class PythonFrames {
 public:
  using Namer = absl::FunctionRef<RawFrame(const Location&)>;

  // `interpreter` is the file of `build`.
  void Note(const PythonBuild& build, const ObjectFile& interpreter, PythonCodePart part);

  // Puts each run of Python frames before the native frame that runs it.
  RawStack Merge(const PythonBuild& build, const ObjectFile& interpreter, const RawStack& native,
                 const std::vector<abi::PythonFrame>& frames, Namer name) const;

 private:
  struct Code {
    uint32_t first_line = 0;
    std::array<std::string, abi::kPythonParts> parts;
  };

  Location LocationOf(const PythonBuild& build, const abi::PythonFrame& frame) const;

  absl::flat_hash_map<uint64_t, Code> codes_;
  size_t bytes_ = 0;
};

}  // namespace mlbpf
