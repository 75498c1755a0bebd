// The input is the memory from kBase on, in which each 64 bytes are a block.
#include <algorithm>
#include <cstring>
#include <vector>

#include "runtimes/python_code.h"
#include "runtimes/python_ints.h"
#include "runtimes/python_objects.h"
#include "tests/fuzz/fuzz.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  constexpr uint64_t kBase = 0x1000000, kBlock = 64;
  for (const int minor : {10, 12}) {
    const PythonBuild build = {
        .minor = minor, .layout = {.ascii_header = 40, .wide_header = 16}, .type_type = kBase};
    PythonObjects objects(build, [&](uint64_t address, uint64_t size) {
      return address - kBase < input.size() ? input.substr(address - kBase, size) : "";
    });
    std::vector<AddressRange> blocks;
    for (uint64_t at = 0; at + kBlock <= input.size(); at += kBlock) {
      blocks.push_back({kBase + at, kBase + at + kBlock});
      const std::string_view rest = std::string_view(input).substr(at);
      Require(DecodePythonText(build, rest).size() <= 4 * rest.size(),
              "a text comes from its bytes");
      Require(PythonLineAt(build, rest, 1, static_cast<uint8_t>(rest[0])) <= INT32_MAX,
              "a line is positive");
    }
    Require(objects.FindGarbage(blocks).size() == blocks.size(), "each block is judged");
    for (const auto& [name, value] : objects.Variables())
      Require(value != 0, "a variable has a value");
    const absl::Span<const uint8_t> bytes(reinterpret_cast<const uint8_t*>(input.data()),
                                          input.size());
    Require(PythonInts(kBase).Decode(kBase, bytes).size() == bytes.size(),
            "a piece keeps its size");
  }
}

}  // namespace mlbpf
