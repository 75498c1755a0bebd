#include "runtimes/python_code.h"

#include <algorithm>
#include <cstring>

namespace mlbpf {
namespace {

uint64_t PythonField(std::string_view object, size_t offset, size_t size) {
  uint64_t value = 0;
  if (offset + size <= object.size()) std::memcpy(&value, &object[offset], size);
  return value;
}

// A surrogate stands for a byte of a path that was not UTF-8.
void AppendCharacter(uint64_t code, std::string& text) {
  if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff))
    return text.push_back(static_cast<char>(code));
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xff80 >> more | code >> 6 * more);
  for (int shift = 6 * (more - 1); shift >= 0; shift -= 6)
    text += static_cast<char>(0x80 | (code >> shift & 0x3f));
}

// Pairs of bytes: the length of a stretch of code, and the change of its line.
int64_t LineInPairs(std::string_view table, int64_t line, int64_t offset) {
  constexpr int kNoLine = -128;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    const int change = static_cast<uint8_t>(table[1]) - (table[1] & 0x80) * 2;
    if (change != kNoLine) line += change;
    offset -= static_cast<uint8_t>(table[0]);
    if (offset < 0) return change == kNoLine ? 0 : line;
  }
  return 0;
}

int64_t SignedVarint(std::string_view bytes) {
  int64_t number = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 6); ++i) {
    number |= int64_t{bytes[i] & 63} << 6 * i;
    if ((bytes[i] & 64) == 0) break;
  }
  return number % 2 == 0 ? number / 2 : -(number / 2);
}

// Only the first byte of an entry has its top bit set. That byte has its form, and how many
// instructions it covers.
int64_t LineInLocations(std::string_view table, int64_t line, int64_t offset) {
  enum { kSameLine = 10, kNoColumns = 13, kLong = 14, kNoLocation = 15 };
  for (size_t i = 0; i < table.size(); ++i) {
    if ((table[i] & 0x80) == 0) continue;
    const int form = table[i] >> 3 & 15;
    if (form == kNoColumns || form == kLong) line += SignedVarint(table.substr(i + 1));
    if (form > kSameLine && form < kNoColumns) line += form - kSameLine;
    offset -= int64_t{2} * ((table[i] & 7) + 1);
    if (offset < 0) return form == kNoLocation ? 0 : line;
  }
  return 0;
}

}  // namespace

uint64_t PythonTextBytes(const PythonBuild& build, std::string_view start) {
  const uint64_t length = PythonField(start, abi::kPythonLength, 8);
  const uint64_t state = PythonField(start, abi::kPythonTextState, 1);
  const uint64_t width = state >> 2 & 7;
  if (length >= abi::kLongestPythonText || (state & abi::kPythonCompact) == 0 || width == 0 ||
      width > 4)
    return 0;
  return build.layout.ascii_header +
         ((state & abi::kPythonAscii) != 0 ? 0 : build.layout.wide_header) + length * width;
}

std::string DecodePythonText(const PythonBuild& build, std::string_view object) {
  const uint64_t end = PythonTextBytes(build, object);
  const uint64_t width = PythonField(object, abi::kPythonTextState, 1) >> 2 & 7;
  std::string text;
  if (end == 0 || end > object.size()) return text;
  for (uint64_t at = end - PythonField(object, abi::kPythonLength, 8) * width; at < end;
       at += width)
    AppendCharacter(PythonField(object, at, width), text);
  return text;
}

uint32_t PythonLineAt(const PythonBuild& build, std::string_view lines, uint32_t first_line,
                      int32_t offset) {
  if (offset < 0) return first_line;
  const std::string_view table =
      lines.substr(std::min<size_t>(lines.size(), abi::kPythonBytesHeader),
                   PythonField(lines, abi::kPythonLength, 8));
  const int64_t line =
      (build.minor == 10 ? LineInPairs : LineInLocations)(table, first_line, offset);
  return line > 0 && line <= INT32_MAX ? line : 0;
}

}  // namespace mlbpf
