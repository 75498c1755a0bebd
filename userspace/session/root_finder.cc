#include "session/root_finder.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "absl/strings/str_cat.h"
#include "capture/processor.h"

namespace mlbpf {
namespace {

using absl::StrCat;
using Area = ProcessMemory::Area;

// A leaf function may keep this much below its stack pointer.
constexpr uint64_t kRedZone = kOnX86 ? 128 : 0;
constexpr uint64_t kLargestGuard = 1 << 20;
constexpr uint64_t kSmallestStack = 16384;  // glibc's PTHREAD_STACK_MIN
// glibc's and musl's thread descriptors start within this much of the top of a stack.
constexpr uint64_t kDescriptorReach = 8192;

class RootFinder {
 public:
  RootFinder(const ScanRequest& request, ProcessMemory& memory,
             const std::vector<ThreadState>& threads)
      : request_(request), word_(request.word_size), memory_(memory), threads_(threads) {}

  Roots Find(const KernelWords& kernel_words) && {
    const std::vector<Area>& areas = memory_.areas();
    for (size_t i = 0; i < areas.size(); ++i) {
      const Area* below =
          i > 0 && areas[i - 1].range.end == areas[i].range.start ? &areas[i - 1] : nullptr;
      if (areas[i].inode != 0 && !areas[i].writable) roots_.constants.push_back(areas[i].range);
      if (areas[i].may_hold_pointers) AddArea(areas[i], below);
    }
    for (const AddressRange& range : request_.glibc_data) {
      Repaint(range, [](Region& region) { region.holds_glibc_arena = true; });
    }
    if (request_.exiting && request_.every_block_known) {
      for (const AddressRange& range : request_.allocator_memory) Mark(range, RootKind::kNone, "");
    }
    for (const ThreadState& thread : threads_) AddThread(thread);
    roots_.held.push_back({RootKind::kKernel, "the user data of epoll", kernel_words.epoll_data});
    roots_.held.push_back({RootKind::kKernel, "the value of a timer", kernel_words.timer_values});
    for (auto& [start, region] : regions_) roots_.regions.push_back(std::move(region));
    return std::move(roots_);
  }

 private:
  void AddArea(const Area& area, const Area* below) {
    Region& region = regions_[area.range.start] = {area.range, RootKind::kMapping, "a mapping"};
    const bool is_bss = area.path.empty() && below != nullptr && below->inode != 0 &&
                        below->writable && !below->shared;
    if (area.shared) {
      region.name = "shared memory";
    } else if (area.inode != 0 || is_bss) {
      region.kind = RootKind::kGlobal;
      region.name = StrCat("the data of ", is_bss ? below->path : area.path);
    } else if (area.path == "[heap]") {
      region.kind = RootKind::kUntrackedHeap;
      region.name = "untracked heap";
    }
    const bool has_guard = below != nullptr && !below->readable && !below->writable &&
                           below->inode == 0 && below->range.size() <= kLargestGuard;
    if (area.path == "[stack]") {
      AddStack(area.range, true);
    } else if (has_guard && area.inode == 0) {
      AddStack(area.range, false);
    }
  }

  // Only a mapping that is surely the stack of one thread is cut. One that holds several stacks, as
  // for coroutines, has live frames below a stack pointer.
  void AddStack(AddressRange range, bool is_main) {
    std::vector<const ThreadState*> users;
    for (const ThreadState& thread : threads_) {
      if (range.Contains(thread.stack_pointer) || range.Contains(thread.tls_base)) {
        users.push_back(&thread);
      }
    }
    if (users.size() != 1) {
      if (is_main) Mark(range, RootKind::kStack, "the stack of the main thread");
      if (!is_main && users.empty() && range.size() >= kSmallestStack) AddEndedStack(range);
      return;
    }
    const ThreadState& thread = *users.front();
    if (!is_main && !range.Contains(thread.tls_base)) return;
    Mark(range, RootKind::kStack,
         StrCat(is_main ? "the stack" : "the stack or TLS", " of thread ", thread.id));
    if (!range.Contains(thread.stack_pointer) ||
        thread.signal_stack.Contains(thread.stack_pointer) ||
        (!is_main && range.end - thread.tls_base > kDescriptorReach)) {
      return;
    }
    // What lies below a call of exit is left over from the exit handlers.
    const uint64_t live = thread.stack_pointer - (thread.called_exit ? 0 : kRedZone);
    Mark({range.start, live}, RootKind::kNone, "");
  }

  // glibc keeps the stacks of ended threads for reuse, with all their stale pointers. Only the
  // descriptor at the top, which starts with its own address twice, still counts.
  void AddEndedStack(AddressRange range) {
    constexpr uint64_t kDescriptorAlignment = 64;
    uint64_t descriptor = 0;
    const AddressRange top = {range.end - std::min(range.size(), kDescriptorReach), range.end};
    // A failure shows again when the whole mapping is read as a root.
    memory_
        .ForEachPiece(top,
                      [&](uint64_t start, absl::Span<const uint8_t> bytes) {
                        for (size_t at = 0; at < bytes.size(); at += kDescriptorAlignment) {
                          if (WordAt(bytes, at) == start + at &&
                              WordAt(bytes, at + 2 * word_) == start + at &&
                              WordAt(bytes, at + word_) != start + at) {
                            descriptor = start + at;
                          }
                        }
                      })
        .IgnoreError();
    if (descriptor == 0) return;
    Mark({range.start, descriptor}, RootKind::kNone, "");
    Mark({descriptor, range.end}, RootKind::kThreadLocal, "the descriptor of an ended thread");
    AddTlsVector(descriptor, "an ended thread");
  }

  void AddThread(const ThreadState& thread) {
    if (thread.registers.empty()) return;
    const std::string name = StrCat("thread ", thread.id);
    HeldWords registers = {RootKind::kRegister, "a register of " + name, thread.registers};
    registers.words.insert(registers.words.end(), {thread.stack_pointer, thread.tls_base});
    // The C library's calls keep nothing in vector registers, and these will never return.
    if (!request_.exiting || !thread.in_system_call) {
      for (size_t at = 0; at + word_ <= thread.vector_registers.size(); at += word_) {
        registers.words.push_back(WordAt(thread.vector_registers, at));
      }
    }
    roots_.held.push_back(std::move(registers));
    roots_.held.push_back(
        {RootKind::kKernel, "the sigaltstack of " + name, {thread.signal_stack.start}});
    AddTlsVector(thread.tls_base, name);
    // The main thread's TLS lies in a mapping that the loader made.
    Repaint(PagesAround(thread.tls_base), [&](Region& region) {
      if (region.kind != RootKind::kMapping && region.kind != RootKind::kGlobal) return;
      region.kind = RootKind::kThreadLocal;
      region.name = "the TLS of " + name;
    });
  }
  static AddressRange PagesAround(uint64_t tls_base) {
    constexpr uint64_t kPage = 4096;
    return {(tls_base - 1) & -kPage, (tls_base + kPage - 1) & -kPage};
  }

  // glibc's descriptor points to the second entry of the vector of TLS blocks.
  void AddTlsVector(uint64_t descriptor, const std::string& thread) {
    if (const std::optional<uint64_t> entry =
            memory_.ReadWord(descriptor + (kOnX86 ? word_ : 0), word_)) {
      roots_.held.push_back({RootKind::kThreadLocal, "the TLS of " + thread, {*entry - 2 * word_}});
    }
  }

  uint64_t WordAt(absl::Span<const uint8_t> bytes, size_t offset) const {
    uint64_t word = 0;
    if (offset + word_ <= bytes.size()) std::memcpy(&word, &bytes[offset], word_);
    return word;
  }

  void Mark(AddressRange range, RootKind kind, const std::string& name) {
    Repaint(range, [&](Region& region) {
      region.kind = kind;
      region.name = name;
    });
  }

  // Cuts the regions at both ends of `range`, and changes those inside.
  void Repaint(AddressRange range, absl::FunctionRef<void(Region&)> change) {
    range = {range.start & -word_, range.end & -word_};
    if (range.start >= range.end) return;
    CutAt(range.start);
    CutAt(range.end);
    const auto last = regions_.lower_bound(range.end);
    for (auto entry = regions_.lower_bound(range.start); entry != last; ++entry) {
      change(entry->second);
    }
  }

  void CutAt(uint64_t address) {
    const auto after = regions_.lower_bound(address);
    if (after == regions_.begin()) return;
    Region& lower = std::prev(after)->second;
    if (!lower.range.Contains(address)) return;
    regions_.emplace(address, lower).first->second.range.start = address;
    lower.range.end = address;
  }

  const ScanRequest& request_;
  const uint64_t word_;
  ProcessMemory& memory_;
  const std::vector<ThreadState>& threads_;
  std::map<uint64_t, Region> regions_;  // By start.
  Roots roots_;
};

}  // namespace

Roots FindRoots(const ScanRequest& request, ProcessMemory& memory,
                const std::vector<ThreadState>& threads, const KernelWords& kernel_words) {
  return RootFinder(request, memory, threads).Find(kernel_words);
}

}  // namespace mlbpf
