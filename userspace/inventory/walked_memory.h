// A process's memory with its heaps walked as they are read, so that a stale pointer in free memory
// holds nothing.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "allocators/heap_memory.h"
#include "allocators/heap_walker.h"
#include "base/address_range.h"
#include "base/status.h"
#include "runtimes/python_ints.h"
#include "runtimes/python_objects.h"
#include "target/memory_reader.h"
#include "target/platform.h"
#include "target/target.h"

namespace mlbpf {

// The walkers of one process, which learn from pass to pass.
struct HeapWalkers {
  static HeapWalkers Find(TargetMemory& memory, const Platform& platform);

  Platform platform;
  std::vector<std::string> allocators;
  std::vector<std::unique_ptr<HeapWalker>> walkers;
  uint64_t python_int_type = 0;  // If it is set, such an int reads as its value.
};

// Serves one pass.
class WalkedMemory : public MemoryReader {
 public:
  using Spans = absl::Span<const HeapSpan>;
  using SpanVisitor =
      absl::FunctionRef<void(uint64_t address, absl::Span<const uint8_t> bytes, Spans spans)>;

  // `on_spans` hears of each span once, in ascending order, and before any piece that overlaps it.
  // With `python`, the collector's links read as zeros too.
  WalkedMemory(
      std::shared_ptr<TargetMemory> memory, HeapWalkers& walkers,
      std::function<void(Spans)> on_spans = [](Spans) {}, PythonObjects* python = nullptr);

  TargetMemory& raw() const { return *memory_; }

  // Ranges come in ascending order. Free memory and the allocator's records read as zeros.
  absl::Status ForEachPiece(AddressRange range, Visitor visit) override;
  std::optional<uint64_t> ReadWord(uint64_t address, int size) override {
    return memory_->ReadWord(address, size);
  }

  // Gives each piece as it is, with the spans that overlap it.
  absl::Status ForEachRawPiece(AddressRange range, SpanVisitor visit);
  // The result lasts until the next call.
  absl::Span<const uint8_t> Clean(uint64_t address, absl::Span<const uint8_t> bytes, Spans spans);
  // Walks what lies behind the last piece.
  void Finish();

 private:
  Spans Advance(AddressRange range);

  const std::shared_ptr<TargetMemory> memory_;
  HeapWalkers& walkers_;
  const std::function<void(Spans)> on_spans_;
  HeapMemory heap_;
  PythonObjects* const python_;
  std::optional<PythonInts> python_ints_;
  std::vector<HeapSpan> spans_;  // Those that have been told of come first.
  size_t told_ = 0;
  uint64_t told_end_ = 0;
  uint64_t walked_end_ = 0;
  std::vector<uint8_t> clean_;
};

}  // namespace mlbpf
