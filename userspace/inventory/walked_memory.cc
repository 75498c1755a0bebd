#include "inventory/walked_memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "allocators/allocator.h"

namespace mlbpf {

HeapWalkers HeapWalkers::Find(TargetMemory& memory, const Platform& platform) {
  HeapWalkers found = {platform};
  HeapMemory heap(memory, platform);
  for (const Allocator& allocator : Allocators()) {
    std::unique_ptr<HeapWalker> walker =
        allocator.find_walker ? allocator.find_walker(heap) : nullptr;
    if (walker == nullptr) continue;
    found.allocators.push_back(allocator.name);
    found.walkers.push_back(std::move(walker));
    // The C libraries come last, and a process has only one.
    if (allocator.library.empty()) break;
  }
  return found;
}

WalkedMemory::WalkedMemory(std::shared_ptr<TargetMemory> memory, HeapWalkers& walkers,
                           std::function<void(Spans)> on_spans, PythonObjects* python)
    : memory_(std::move(memory)),
      walkers_(walkers),
      on_spans_(std::move(on_spans)),
      heap_(*memory_, walkers.platform),
      python_(python) {
  if (walkers.python_int_type != 0) python_ints_.emplace(walkers.python_int_type);
  for (const auto& walker : walkers_.walkers) walker->BeginPass(heap_);
  memory_->TakeUnread();  // The pass meets those pages again.
}

WalkedMemory::Spans WalkedMemory::Advance(AddressRange range) {
  const auto ends_before = [&](const HeapSpan& span) { return span.range.end <= range.start; };
  const auto kept = std::partition_point(spans_.begin(), spans_.begin() + told_, ends_before);
  told_ -= kept - spans_.begin();
  spans_.erase(spans_.begin(), kept);

  walked_end_ = std::max(walked_end_, range.end);
  for (const auto& walker : walkers_.walkers) walker->Advance(heap_, walked_end_, spans_);
  const auto by_range = [](const HeapSpan& one, const HeapSpan& other) {
    return one.range < other.range;
  };
  if (!std::is_sorted(spans_.begin() + told_, spans_.end(), by_range))
    std::sort(spans_.begin() + told_, spans_.end(), by_range);

  const size_t first_new = told_;
  size_t next = told_;
  for (; next < spans_.size() && spans_[next].range.start < walked_end_; ++next) {
    const AddressRange span = spans_[next].range;
    if (span.start < told_end_ || span.end < span.start) continue;
    told_end_ = span.end;
    if (told_++ != next) spans_[told_ - 1] = spans_[next];
  }
  spans_.erase(spans_.begin() + told_, spans_.begin() + next);
  const Spans told(spans_.data(), told_);
  on_spans_(told.subspan(first_new));
  const auto first = std::partition_point(told.begin(), told.end(), ends_before);
  const auto last = std::partition_point(
      first, told.end(), [&](const HeapSpan& span) { return span.range.start < range.end; });
  return {first, static_cast<size_t>(last - first)};
}

absl::Status WalkedMemory::ForEachRawPiece(AddressRange range, SpanVisitor visit) {
  return memory_->ForEachPiece(range, [&](uint64_t address, absl::Span<const uint8_t> bytes) {
    heap_.SetPiece(address, bytes);
    visit(address, bytes, Advance({address, address + bytes.size()}));
  });
}

absl::Status WalkedMemory::ForEachPiece(AddressRange range, Visitor visit) {
  return ForEachRawPiece(range, [&](uint64_t address, absl::Span<const uint8_t> bytes,
                                    Spans spans) { visit(address, Clean(address, bytes, spans)); });
}

absl::Span<const uint8_t> WalkedMemory::Clean(uint64_t address, absl::Span<const uint8_t> bytes,
                                              Spans spans) {
  const uint64_t word = walkers_.platform.word_size;
  bool is_copied = false;
  for (auto [range, kind, in_thread_arena] : spans) {
    if (kind == SpanKind::kBlock && python_ != nullptr) {
      range = python_->LinksIn(range, [&](uint64_t at) { return heap_.Word(at); });
    } else if (kind == SpanKind::kBlock || kind > SpanKind::kRecords) {
      continue;
    }
    const uint64_t start = (std::max(range.start, address) + word - 1) & -word;
    const uint64_t end = std::min(range.end, address + bytes.size()) & -word;
    if (start >= end) continue;
    if (!std::exchange(is_copied, true)) clean_.assign(bytes.begin(), bytes.end());
    std::memset(&clean_[start - address], 0, end - start);
  }
  if (is_copied) bytes = clean_;
  return python_ints_ ? python_ints_->Decode(address, bytes) : bytes;
}

void WalkedMemory::Finish() {
  heap_.SetPiece(0, {});
  Advance({UINT64_MAX, UINT64_MAX});
}

}  // namespace mlbpf
