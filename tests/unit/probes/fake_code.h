// Machine code that a test writes out by hand.
#pragma once

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "probes/placement.h"

namespace mlbpf {

inline constexpr uint64_t kSpacing = 0x40;

// Functions in hexadecimal, one instruction to a word. The Nth is at N * kSpacing.
class FakeCode : public Code {
 public:
  FakeCode(std::initializer_list<const char*> functions, int word_size = 8)
      : word_size_(word_size) {
    for (const char* function : functions) {
      const uint64_t start = bytes_.size();
      bytes_ += absl::HexStringToBytes(absl::StrReplaceAll(function, {{" ", ""}}));
      functions_.push_back({start, bytes_.size()});
      bytes_.resize(start + kSpacing, '\xcc');
    }
  }

  void ForgetExtents() { functions_.clear(); }

  int word_size() const override { return word_size_; }
  std::string Bytes(AddressRange range) const override {
    return range.start < bytes_.size() ? bytes_.substr(range.start, range.size()) : "";
  }
  std::optional<AddressRange> FunctionAt(uint64_t address) const override {
    for (const AddressRange& function : functions_) {
      if (function.Contains(address)) return function;
    }
    return std::nullopt;
  }
  std::string ImportAt(uint64_t slot) override { return slot == 0x146 ? "imported" : ""; }

 private:
  int word_size_;
  std::string bytes_;
  std::vector<AddressRange> functions_;
};

}  // namespace mlbpf
