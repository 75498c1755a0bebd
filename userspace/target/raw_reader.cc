#include "target/raw_reader.h"

#include <algorithm>
#include <vector>

#include "absl/types/span.h"

namespace mlbpf {

std::string ReadRawBytes(TargetMemory& memory, const Platform& platform, uint64_t address,
                         uint64_t size) {
  constexpr uint64_t kPage = 4096;
  const uint64_t word = platform.word_size;
  const uint64_t skipped = address % word;
  size = std::min(size, kPage - address % kPage);
  std::vector<uint8_t> bytes((skipped + size + word - 1) & -word);
  if (!memory.ReadBytes(address - skipped, absl::MakeSpan(bytes))) return "";
  platform.SwapWords(absl::MakeSpan(bytes));
  return {reinterpret_cast<const char*>(bytes.data() + skipped), static_cast<size_t>(size)};
}

std::string ReadText(absl::FunctionRef<std::string(uint64_t, uint64_t)> read, uint64_t address,
                     uint64_t limit) {
  constexpr uint64_t kStep = 256;
  for (std::string text; text.size() < limit;) {
    const std::string more = read(address + text.size(), kStep);
    if (more.empty()) break;
    text += more;
    if (more.find('\0') != more.npos) return text.substr(0, text.find('\0'));
  }
  return "";
}

}  // namespace mlbpf
