// Turns functions of one file into probes: one at each entry, and what it takes to see the return.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "probes/probe_plan.h"
#include "probes/return_sites.h"

namespace mlbpf {

class PlanBuilder {
 public:
  PlanBuilder(ObjectFile& file, const ProbeOptions& options, ProbePlan& plan, int mips_slot = 0)
      : file_(file), options_(options), plan_(plan), mips_slot_(mips_slot) {}

  std::optional<EntrySite> Place(const TracedFunction& function, uint64_t address) const;

  // Names that share an address share a probe, which then serves all their families.
  void AddFunction(const TracedFunction& function, uint64_t address, HeapId heap,
                   AddressRange own_code = {});
  void AddMark(const UsdtMark& mark, HeapId heap);
  // Makes the returns of a function that is not traced itself visible.
  void AddReturnsOf(uint64_t address, const std::string& name);
  // The same for a function that the allocator jumps to through a variable.
  void AddHook(uint64_t address) { hooks_.push_back(address); }
  // Makes a function's returns visible where they arrive, for the calls that name it.
  void AddCallersOf(const std::string& name);
  // Keeps a jump back to the start of a release from counting as another call.
  void AddJumpsBackTo(uint64_t function);
  void Finish();

 private:
  struct Entry {
    TracedFunction function;
    uint64_t address;
    HeapId heap;
    AddressRange own_code;
    std::optional<EntrySite> site;
    std::optional<FunctionExits> exits;
  };

  bool OnlyForwards(const TracedFunction& function, uint64_t address) const;
  bool UsesTrampoline(const TracedFunction& function) const;
  bool MayEscape(const Entry& entry) const;
  std::optional<FunctionExits> Cover(uint64_t address, const std::string& name);
  std::vector<ReturnSite> PlaceEarlyReturns() const;
  static bool ReturnsEarly(const Entry& entry);
  void AddEntry(const Entry& entry);
  void AddReturnSite(const ReturnSite& site);
  void AddReturnInstructions(const FunctionExits& exits);
  void AddJumpsOut(const FunctionExits& exits, bool is_allocator);
  void AddExit(const Instruction& instruction, abi::Probe probe);
  void Put(uint64_t address, std::optional<abi::Probe> probe);

  ObjectFile& file_;
  const ProbeOptions& options_;
  ProbePlan& plan_;
  int mips_slot_;
  std::vector<Entry> entries_;
  std::vector<uint64_t> hooks_;
  std::set<uint64_t> exits_;
};

}  // namespace mlbpf
