// Turns functions of one file into probes: one at each entry, and what it takes to see the return.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "capture/probe_plan.h"

namespace mlbpf {

class PlanBuilder {
 public:
  PlanBuilder(ObjectFile& file, bool return_trampolines, ProbePlan& plan, int lane = 0)
      : file_(file), return_trampolines_(return_trampolines), plan_(plan), lane_(lane) {}

  std::optional<EntrySite> Place(const TracedFunction& function, uint64_t address) const;

  // Names that share an address share a probe, which then serves all their families.
  void AddFunction(const TracedFunction& function, uint64_t address, HeapId heap,
                   AddressRange own_code = {});
  void AddMark(const UsdtMark& mark, HeapId heap);
  // Makes the returns of a function that is not traced itself visible.
  void AddReturnsOf(uint64_t address, const std::string& name, bool is_allocator = false);
  // Makes a function's returns visible where they arrive, for the calls that name it.
  void AddCallersOf(const std::string& name);
  void Finish();

 private:
  struct Entry {
    TracedFunction function;
    uint64_t address;
    HeapId heap;
    AddressRange own_code;
  };

  bool OnlyForwards(const TracedFunction& function, uint64_t address) const;
  bool UsesTrampoline(const TracedFunction& function) const;
  bool MayEscape(const Entry& entry) const;
  void AddEntry(const Entry& entry);
  void AddExit(uint64_t address, abi::Role role, uint8_t result);
  void Put(uint64_t address, std::optional<abi::Probe> probe);

  ObjectFile& file_;
  bool return_trampolines_;
  ProbePlan& plan_;
  int lane_;
  std::vector<Entry> entries_;
  std::set<uint64_t> exits_;
};

}  // namespace mlbpf
