// What the files that a program has loaded say about its calls and its memory.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/functional/function_ref.h"
#include "heaps/mapping_ledger.h"
#include "model/symbolizer.h"
#include "probes/events.h"
#include "probes/probe_engine.h"
#include "probes/probed_process.h"
#include "runtimes/runtimes.h"
#include "scan/leak_scan.h"
#include "scan/memory_pass.h"
#include "target/object_file.h"
#include "target/raw_stack.h"

namespace mlbpf {

class CodeClassifier {
 public:
  CodeClassifier(ProbeEngine& engine, const ProbedProcess& process)
      : engine_(engine), process_(process) {}

  // For whom a mapping was made, given the caller of mmap.
  MappingOwner OwnerOfMapping(const FinishedCall& call, RawFrame caller) const;
  // The caller is an allocator's library, which holds nothing else.
  bool IsAllocator(RawFrame caller) const;
  // The caller is an operator new whose entry went unseen, so the block's family is not known.
  bool IsOperatorNew(RawFrame caller) const;

  // The frame is in the file of an allocator with Allocator::glibc_chunks.
  bool HasGlibcChunks(RawFrame frame) const;
  // Adds what the loaded allocators know about their own memory.
  void AddAllocatorMemory(ScanRequest& request) const;
  bool MayUseSpareBytes() const;
  // How the file of an allocation's caller keeps its blocks.
  HeldBy HolderOf(RawFrame caller) const;
  bool MayMissBlocks() const;
  bool UsesTimers() const;
  bool HasGlibSlices() const;
  // As Process::runtime_memory and ScanRequest::thread_state_offset have them.
  std::string RuntimeMemory() const;
  // It gives "g_cache+8 in /usr/bin/billing", or "". Any thread may call it, at any later time.
  std::function<std::string(uint64_t address)> GlobalSymbolizer(Symbolizer& symbolizer) const;

 private:
  // The first loaded file of which that holds, or null.
  ObjectFile* FindFile(absl::FunctionRef<bool(ObjectFile&)> matches) const;
  bool IsExecutable(ModuleId module) const;

  ProbeEngine& engine_;
  const ProbedProcess& process_;
};

}  // namespace mlbpf
