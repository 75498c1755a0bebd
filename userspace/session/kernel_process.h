// The kernel's heap, described as a process with pid 0.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "capture/kernel_heap.h"
#include "model/snapshot.h"
#include "proc/kernel_symbols.h"

namespace mlbpf {

// Names the readings of one capture, with each stack held once.
class KernelNamer {
 public:
  explicit KernelNamer(KernelSymbols symbols) : symbols_(std::move(symbols)) {}

  Process Describe(const KernelReading& reading);

 private:
  std::shared_ptr<const Frame> FrameAt(uint64_t address);
  // Null for the pages of slabs, whose objects are counted instead.
  StackRef StackOf(const KernelSite& site);

  KernelSymbols symbols_;
  std::map<std::string, std::shared_ptr<const Module>> modules_;
  std::map<uint64_t, std::shared_ptr<const Frame>> frames_;
  std::map<std::pair<std::vector<uint64_t>, bool>, StackRef> stacks_;
};

class KernelProcess {
 public:
  static absl::StatusOr<std::unique_ptr<KernelProcess>> Start(const CaptureOptions& options);

  Process Describe();

 private:
  KernelProcess(KernelSymbols symbols, std::unique_ptr<KernelHeap> heap)
      : namer_(std::move(symbols)), heap_(std::move(heap)) {}

  KernelNamer namer_;
  std::unique_ptr<KernelHeap> heap_;
};

}  // namespace mlbpf
