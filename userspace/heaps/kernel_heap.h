// The kernel's heap, described as a process with pid 0.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "model/snapshot.h"
#include "probes/kernel_probes.h"
#include "proc/kernel_symbols.h"

namespace mlbpf {

// Names the readings of one trace, with each stack held once.
class KernelSiteBuilder {
 public:
  explicit KernelSiteBuilder(KernelSymbols symbols) : symbols_(std::move(symbols)) {}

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

}  // namespace mlbpf
