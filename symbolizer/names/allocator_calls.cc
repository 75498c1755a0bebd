#include "symbolizer/names/allocator_calls.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "symbolizer/elf/symbols.h"

namespace mlbpf {
namespace {

bool IsAllocatorFunction(std::string_view name) {
  constexpr std::string_view kNames[] = {"malloc",        "calloc",         "realloc",
                                         "reallocarray",  "free",           "memalign",
                                         "aligned_alloc", "posix_memalign", "valloc"};
  constexpr std::string_view kOperators[] = {"_Znw", "_Zna", "_ZdlPv", "_ZdaPv"};
  return std::ranges::count(kNames, name) != 0 ||
         std::ranges::any_of(kOperators, [&](auto prefix) { return name.starts_with(prefix); });
}

uint64_t SignExtended(uint64_t value, int bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

}  // namespace

AllocatorCalls::AllocatorCalls(const ElfImage& image, const SymbolIndex& functions)
    : image_(image), functions_(functions) {
  for (ImportSlot& slot : ReadImportSlots(image)) {
    if (IsAllocatorFunction(slot.name)) imports_[slot.address] = std::move(slot.name);
  }
}

std::string AllocatorCalls::CalledBefore(uint64_t return_address) const {
  if (image_.header().e_machine == EM_X86_64) return CalledOnX86(return_address);
  return image_.header().e_machine == EM_AARCH64 ? CalledOnArm64(return_address) : "";
}

std::optional<uint32_t> AllocatorCalls::WordAt(uint64_t address) const {
  const std::string_view bytes = image_.bytes();
  for (const GElf_Phdr& segment : image_.segments()) {
    const uint64_t skipped = address - segment.p_vaddr;
    const uint64_t offset = segment.p_offset + skipped;
    uint32_t word = 0;
    if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz ||
        offset > bytes.size() - sizeof word) {
      continue;
    }
    std::memcpy(&word, &bytes[offset], sizeof word);
    return le32toh(word);
  }
  return std::nullopt;
}

std::string AllocatorCalls::CalledOnX86(uint64_t return_address) const {
  constexpr uint32_t kEndbr64 = 0xfa1e0ff3;
  constexpr uint8_t kCall = 0xe8;
  constexpr uint8_t kBoundsPrefix = 0xf2;
  constexpr uint16_t kCallThroughSlot = 0x15ff;
  constexpr uint16_t kJumpThroughSlot = 0x25ff;
  const auto target_before = [&](uint64_t end) {
    return end + SignExtended(WordAt(end - 4).value_or(0), 32);
  };
  const auto opcode = static_cast<uint16_t>(WordAt(return_address - 6).value_or(0));
  if (opcode == kCallThroughSlot) return ImportAt(target_before(return_address));
  if (opcode >> 8 != kCall) return "";
  const uint64_t target = target_before(return_address);
  uint64_t jump = target + (WordAt(target) == kEndbr64 ? 4 : 0);
  if (static_cast<uint8_t>(WordAt(jump).value_or(0)) == kBoundsPrefix) ++jump;
  const bool is_stub = static_cast<uint16_t>(WordAt(jump).value_or(0)) == kJumpThroughSlot;
  return is_stub ? ImportAt(target_before(jump + 6)) : FunctionAt(target);
}

// A stub begins with "adrp x16, PAGE; ldr x17, [x16, OFFSET]".
std::string AllocatorCalls::CalledOnArm64(uint64_t return_address) const {
  constexpr uint32_t kBranchTarget = 0xd503245f;
  const uint32_t call = WordAt(return_address - 4).value_or(0);
  if ((call & 0xfc000000) != 0x94000000) return "";
  const uint64_t target = return_address - 4 + SignExtended(call, 26) * 4;
  const uint64_t stub = target + (WordAt(target) == kBranchTarget ? 4 : 0);
  const uint32_t page = WordAt(stub).value_or(0);
  const uint32_t load = WordAt(stub + 4).value_or(0);
  if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
    return FunctionAt(target);
  const uint64_t pages = SignExtended((page >> 5 << 2) | (page >> 29 & 3), 21);
  return ImportAt((((stub >> 12) + pages) << 12) + uint64_t{load >> 10 & 0xfff} * 8);
}

std::string AllocatorCalls::ImportAt(uint64_t slot) const {
  const auto import = imports_.find(slot);
  return import == imports_.end() ? "" : import->second;
}

std::string AllocatorCalls::FunctionAt(uint64_t address) const {
  const DefinedSymbol* symbol = functions_.Find(address);
  return symbol != nullptr && IsAllocatorFunction(symbol->name) ? std::string(symbol->name) : "";
}

}  // namespace mlbpf
