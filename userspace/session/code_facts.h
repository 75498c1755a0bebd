// What the files that a program has loaded say about its calls and its memory.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/memory_pass.h"
#include "capture/probed_process.h"
#include "model/namer.h"
#include "session/mapping_ledger.h"

namespace mlbpf {

class CodeFacts {
 public:
  CodeFacts(Tracer& tracer, const ProbedProcess& process) : tracer_(tracer), process_(process) {}

  // For whom a mapping was made, given the caller of mmap.
  Mapper MapperOf(const FinishedCall& call, RawFrame caller) const;
  // The caller is an allocator's library, which holds nothing else.
  bool IsAllocator(RawFrame caller) const;
  // The caller is an operator new whose entry went unseen, so the block's family is not known.
  bool IsOperatorNew(RawFrame caller) const;

  bool IsGlibc(RawFrame frame) const;
  std::vector<AddressRange> GlibcData() const;
  // musl's loader gives its allocator the rest of the pages that hold each file's data.
  std::vector<AddressRange> DonatedMemory() const;
  bool MayUseSpareBytes() const;
  // How the file of an allocation's caller keeps its blocks.
  HeldBy HolderOf(RawFrame caller) const;
  bool MayMissBlocks() const;
  bool UsesTimers() const;
  bool HasGlibSlices() const;
  // As Process::runtime_memory and ScanRequest::thread_state_offset have them.
  std::string RuntimeMemory() const;
  uint64_t ThreadStateOffset() const;
  // It gives "g_cache+8 in /usr/bin/billing", or "". Any thread may call it, at any later time.
  std::function<std::string(uint64_t address)> GlobalNamer(Namer& namer) const;

 private:
  // The first loaded file of which that holds, or null.
  ObjectFile* FindFile(absl::FunctionRef<bool(ObjectFile&)> matches) const;
  bool IsExecutable(ModuleId module) const;

  Tracer& tracer_;
  const ProbedProcess& process_;
};

}  // namespace mlbpf
