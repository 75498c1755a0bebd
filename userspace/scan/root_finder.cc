#include "scan/root_finder.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "arch/processor.h"
#include "base/address_range.h"
#include "model/snapshot.h"
#include "scan/idle_frames.h"
#include "target/memory_areas.h"

namespace mlbpf {
namespace {

using absl::StrCat;
using Area = MemoryArea;

// A leaf function may keep this much below its stack pointer.
constexpr uint64_t kRedZone = kOnX86 ? 128 : 0;
constexpr uint64_t kLargestGuard = 1 << 20;

class RootFinder {
 public:
  RootFinder(Target& target, const ScanRequest& request, TargetMemory& memory,
             const std::vector<ThreadState>& threads)
      : target_(target),
        request_(request),
        word_(request.word_size),
        memory_(memory),
        threads_(threads) {}

  FoundRoots Find(const KernelHeldPointers& kernel_words) && {
    const std::vector<Area>& areas = memory_.areas();
    for (size_t i = 0; i < areas.size(); ++i) {
      const Area* below =
          i > 0 && areas[i - 1].range.end == areas[i].range.start ? &areas[i - 1] : nullptr;
      if (areas[i].inode != 0 && !areas[i].writable) roots_.constants.push_back(areas[i].range);
      if (areas[i].may_hold_pointers) AddArea(areas[i], below);
    }
    for (const AddressRange& range : request_.arena_data) {
      Repaint(range, [](Region& region) { region.holds_arena = true; });
    }
    for (const AddressRange& range : request_.allocator_memory) {
      if (request_.exiting && request_.every_block_known) Mark(range, RootKind::kNone, "");
      if (request_.every_block_known)
        Repaint(range, [](Region& region) { region.counts_as = nullptr; });
    }
    for (const ThreadState& thread : threads_) AddThread(thread);
    roots_.held.push_back({RootKind::kKernel, "the user data of epoll", kernel_words.epoll_data});
    roots_.held.push_back({RootKind::kKernel, "the value of a timer", kernel_words.timer_values});
    for (auto& [start, region] : regions_) roots_.regions.push_back(std::move(region));
    return {std::move(roots_), std::move(unjoined_threads_)};
  }

 private:
  static constexpr uint64_t kPage = 4096;

  void AddArea(const Area& area, const Area* below) {
    Region& region = regions_[area.range.start] = {.range = area.range,
                                                   .kind = RootKind::kMapping,
                                                   .name = "a mapping",
                                                   .holds_code = area.executable,
                                                   .counts_as = &UntracedMemory::mapping_bytes};
    const bool is_bss = area.path.empty() && below != nullptr && below->inode != 0 &&
                        below->writable && !below->shared;
    if (area.shared) {
      region.name = "shared memory";
      region.counts_as = IsSharedMemory(area) ? &UntracedMemory::shared_bytes : nullptr;
    } else if (area.inode != 0 || is_bss) {
      region.kind = RootKind::kGlobal;
      region.name = StrCat("the data of ", is_bss ? below->path : area.path);
      // What is read-only by now was written by the loader.
      region.counts_as = !area.writable ? nullptr : &UntracedMemory::global_bytes;
    } else if (area.path == "[heap]") {
      region.kind = RootKind::kUntrackedHeap;
      region.name = "untracked heap";
      region.counts_as = &UntracedMemory::heap_bytes;
    }
    if (area.path == "[stack]") {
      AddMainStack(area.range);
    } else if (area.inode == 0 && area.path != "[heap]") {
      AddThreadStacks(area.range, below != nullptr && !below->readable && !below->writable &&
                                      below->inode == 0 && below->range.size() <= kLargestGuard);
    }
  }

  std::vector<const ThreadState*> UsersOf(AddressRange range) const {
    std::vector<const ThreadState*> users;
    for (const ThreadState& thread : threads_) {
      if (range.Contains(thread.stack_pointer) || range.Contains(thread.tls_base)) {
        users.push_back(&thread);
      }
    }
    return users;
  }

  void AddMainStack(AddressRange range) {
    const std::vector<const ThreadState*> users = UsersOf(range);
    if (users.size() == 1) {
      Mark(range, RootKind::kStack, StrCat("the stack of thread ", users.front()->id));
      return CutBelowFrames(range, *users.front());
    }
    Mark(range, RootKind::kStack, "the stack of the main thread");
    if (!users.empty() || std::ranges::count(threads_, target_.pid(), &ThreadState::id) != 0)
      return;
    // The main thread has ended, but the variables of the environment live on above its frames.
    const uint64_t start = target_.MainStackStart();
    if (range.Contains(start)) Mark({range.start, start}, RootKind::kNone, "");
  }

  void AddThreadStacks(AddressRange mapping, bool has_guard) {
    std::set<uint64_t> tops;
    for (const ThreadState* thread : UsersOf(mapping)) {
      const uint64_t next_page = PagesAround(thread->tls_base + 1).end;
      if (mapping.Contains(thread->tls_base)) tops.insert({next_page, next_page + kPage});
    }
    std::vector<ThreadStack> stacks = SplitIntoStacks(memory_, mapping, std::move(tops), word_);
    if (stacks.empty() && has_guard && mapping.size() >= kSmallestStack) {
      stacks.push_back({mapping, FindDescriptor(memory_, mapping, word_)});
    }
    for (const ThreadStack& stack : stacks) AddThreadStack(stack);
  }

  // Only what is surely the stack of one thread is cut. A mapping that holds several, as for
  // coroutines, has live frames below a stack pointer.
  void AddThreadStack(const ThreadStack& stack) {
    const std::vector<const ThreadState*> users = UsersOf(stack.range);
    if (users.empty() && stack.descriptor != 0) AddEndedStack(stack);
    if (users.size() != 1) return;
    const ThreadState& thread = *users.front();
    const bool holds_tls = stack.range.Contains(thread.tls_base);
    if (!holds_tls && thread.tls_base != 0) return;
    Mark(stack.range, RootKind::kStack, StrCat("the stack or TLS of thread ", thread.id));
    if (stack.range.end - (holds_tls ? thread.tls_base : stack.descriptor) <= kDescriptorReach) {
      CutBelowFrames(stack.range, thread);
    }
    if (stack.descriptor != 0 && (!holds_tls || thread.unread_registers != 0)) {
      AddTlsVector(stack.descriptor, StrCat("thread ", thread.id));
    }
  }

  void CutBelowFrames(AddressRange stack, const ThreadState& thread) {
    if (!stack.Contains(thread.stack_pointer) ||
        thread.signal_stack.Contains(thread.stack_pointer)) {
      return;
    }
    // What lies below a call of exit is left over from the exit handlers.
    const uint64_t live = thread.stack_pointer - (thread.called_exit ? 0 : kRedZone);
    Mark({stack.start, live}, RootKind::kNone, "");
  }

  // glibc keeps the stacks of ended threads, with all their stale pointers. The descriptor still
  // has the thread's argument and result, which count until it has been joined.
  void AddEndedStack(const ThreadStack& stack) {
    const ThreadFate fate = ReadFate(memory_, stack.descriptor, request_.thread_state_offset);
    const auto is_unplaced = [](const ThreadState& thread) {
      return thread.stack_pointer == 0 && thread.tls_base == 0;
    };
    if (fate == ThreadFate::kUnknown && std::ranges::any_of(threads_, is_unplaced)) {
      return Mark(stack.range, RootKind::kStack, "the stack of a thread");
    }
    Mark(stack.range, RootKind::kNone, "");
    if (fate != ThreadFate::kReleased) {
      Mark({stack.descriptor, stack.range.end}, RootKind::kThreadLocal,
           "the descriptor of an ended thread");
    }
    if (fate == ThreadFate::kUnjoined) unjoined_threads_.push_back(stack);
    AddTlsVector(stack.descriptor, "an ended thread");
  }

  void AddThread(const ThreadState& thread) {
    if (thread.registers.empty()) return;
    const std::string name = StrCat("thread ", thread.id);
    const IdleFrames idle =
        request_.exiting && target_.modules() != nullptr
            ? FindIdleFrames(*target_.modules(), request_.word_size, thread, memory_)
            : IdleFrames();
    for (const AddressRange& range : idle.unused) Mark(range, RootKind::kNone, "");
    HeldWords registers = {
        RootKind::kRegister, "a register of " + name,
        idle.ends_process ? PreservedRegisters(thread, word_) : thread.registers};
    registers.words.insert(registers.words.end(), {thread.stack_pointer, thread.tls_base});
    // The C library's calls keep nothing in vector registers, and these will never return.
    if (!request_.exiting || !thread.in_system_call) {
      for (size_t at = 0; at + word_ <= thread.vector_registers.size(); at += word_) {
        std::memcpy(&registers.words.emplace_back(), &thread.vector_registers[at], word_);
      }
    }
    roots_.held.push_back(std::move(registers));
    roots_.held.push_back(
        {RootKind::kKernel, "the sigaltstack of " + name, {thread.signal_stack.start}});
    if (thread.unread_registers == 0) AddTlsVector(thread.tls_base, name);
    // The main thread's TLS lies in a mapping that the loader made.
    Repaint(PagesAround(thread.tls_base), [&](Region& region) {
      if (region.kind != RootKind::kMapping && region.kind != RootKind::kGlobal) return;
      region.kind = RootKind::kThreadLocal;
      region.name = "the TLS of " + name;
    });
  }
  static AddressRange PagesAround(uint64_t tls_base) {
    return {(tls_base - 1) & -kPage, (tls_base + kPage - 1) & -kPage};
  }

  // glibc's descriptor points to the second entry of the vector of TLS blocks.
  void AddTlsVector(uint64_t descriptor, const std::string& thread) {
    if (const std::optional<uint64_t> entry =
            memory_.ReadWord(descriptor + (kOnX86 ? word_ : 0), word_)) {
      roots_.held.push_back({RootKind::kThreadLocal, "the TLS of " + thread, {*entry - 2 * word_}});
    }
  }

  void Mark(AddressRange range, RootKind kind, const std::string& name) {
    Repaint(range, [&](Region& region) {
      region.kind = kind;
      region.name = name;
      region.counts_as = nullptr;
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

  Target& target_;
  const ScanRequest& request_;
  const uint64_t word_;
  TargetMemory& memory_;
  const std::vector<ThreadState>& threads_;
  std::map<uint64_t, Region> regions_;  // By start.
  Roots roots_;
  std::vector<ThreadStack> unjoined_threads_;
};

}  // namespace

FoundRoots FindRoots(Target& target, const ScanRequest& request, TargetMemory& memory,
                     const std::vector<ThreadState>& threads,
                     const KernelHeldPointers& kernel_words) {
  return RootFinder(target, request, memory, threads).Find(kernel_words);
}

}  // namespace mlbpf
