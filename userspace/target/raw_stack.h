// A call stack as files and offsets, before its frames have names.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace mlbpf {

enum class ModuleId : uint32_t {};
inline constexpr ModuleId kNoModule{0};

struct RawFrame {
  ModuleId module{};
  uint64_t offset = 0;  // An ELF address, or an address in memory if there is no module.

  bool operator==(const RawFrame&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const RawFrame& frame) {
    return H::combine(std::move(hash), frame.module, frame.offset);
  }
};

struct RawStack {
  std::vector<RawFrame> frames;
  bool truncated = false;
};

}  // namespace mlbpf
