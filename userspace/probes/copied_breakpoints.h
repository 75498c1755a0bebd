// Puts back the code that breakpoints replaced, in a copy that a program has made of its own code.
// It is the only write that mlbpf ever makes to a target, and only `run` makes it.
#pragma once

#include <map>
#include <set>
#include <string>

#include "probes/probe_plan.h"

namespace mlbpf {

class CopiedBreakpoints {
 public:
  // The file must stay open until it is removed.
  void Add(ObjectFile& file, const ProbePlan& plan, uint64_t bias);
  void Remove(const ObjectFile& file);
  void AddFilesTo(std::set<ModuleId>& files) const;

  // Where copies have taken the place of the probed code. The result is the files of that code.
  std::set<ObjectFile*> RestoreMovedCode(const ProcessDir& thread);
  // For a trap in a copy at any address. The result is the file that the breakpoint was copied
  // from, or null if the trap is the program's own.
  ObjectFile* RestoreAt(const ProcessDir& thread, uint64_t address);
  // Another thread may have trapped there before the code was put back.
  bool WasRestored(const ProcessDir& thread, uint64_t address) const;

 private:
  struct Origin {
    ObjectFile* file = nullptr;
    uint64_t bias = 0;
  };

  bool IsCopy(int memory, uint64_t copy, uint64_t original, const Origin& origin) const;
  bool Restore(const ProcessDir& thread, const Mapping& mapping, uint64_t address,
               const std::string& code);

  std::map<uint64_t, Origin> breakpoints_;  // By address.
  std::set<uint64_t> restored_;
};

// The instruction that the kernel puts at a probe.
std::string_view BreakpointInstruction();

}  // namespace mlbpf
