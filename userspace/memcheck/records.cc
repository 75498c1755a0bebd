#include "memcheck/records.h"

#include <algorithm>
#include <csignal>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/inventories.h"
#include "analysis/outcome.h"
#include "base/units.h"
#include "memcheck/runtime_blocks.h"
#include "memcheck/shown_stacks.h"
#include "model/enum_names.h"
#include "report/ci_reports.h"

namespace mlbpf {
namespace {

using absl::StrCat;

constexpr const char* kLeakStates[] = {"definitely lost", "indirectly lost", "possibly lost",
                                       "still reachable"};
constexpr const char* kLeakXmlKinds[] = {"Leak_DefinitelyLost", "Leak_IndirectlyLost",
                                         "Leak_PossiblyLost", "Leak_StillReachable"};
// valgrind takes errors for the same if so many frames are.
constexpr int kCallersOfContext = 4;

struct Loss {
  Verdict verdict{};
  Amount amount;
  int64_t indirect_bytes = 0;
  std::optional<Stack> stack;
  std::string group;  // What a walk knows in place of a stack.
};

std::vector<std::string> RuleOf(std::vector<std::string> lines, const Record& record) {
  for (const ShownFrame& frame : record.parts[0].frames) lines.push_back(frame.pattern);
  return lines;
}

class RecordMaker {
 public:
  RecordMaker(ProcessRecords& records, const MemcheckOptions& options)
      : records_(records), options_(options) {}

  void AddErrors(const Process& process) {
    for (const MemoryError& error : process.errors) {
      if (error.uncertain) {
        Note(StrCat("A dropped event could explain what looks like a ", NameOf(error.kind), "."));
      } else if (error.heap == kFdHeap) {
        records_.descriptors.push_back(
            {.parts = {{StrCat("File descriptor ", error.address, " is already closed"),
                        ShowCallers(Cut(*error.stack))}}});
      } else {
        AddError(error);
      }
    }
  }

  void AddDescriptors(const Process& process) {
    std::map<uint64_t, const Stack*> openers;
    for (size_t i = 0; process.blocks && i < process.blocks->size(); ++i) {
      const Block& block = (*process.blocks)[i];
      const Site& site = process.site(block.site);
      if (site.heap == kFdHeap) openers[block.address] = site.stack.get();
    }
    for (const auto& [fd, target] : records_.facts.descriptors) {
      if (fd <= 2 && options_.descriptors != MemcheckOptions::Descriptors::kAll) continue;
      Record record = {.parts = {{StrCat("Open file descriptor ", fd, ": ", target)}}};
      if (const auto opener = openers.find(fd); opener != openers.end()) {
        record.parts[0].frames = ShowCallers(Cut(*opener->second));
      } else if (!process.is_inspected()) {
        record.parts.push_back({"  <inherited from parent>"});
      }
      records_.descriptors.push_back(std::move(record));
    }
  }

  void AddHeap(const Process& process) {
    if (process.is_inspected() ? !process.inventory->scanned : !process.scanned) return;
    records_.in_use.emplace();
    if (process.is_inspected()) {
      // LeakSanitizer's rules match types too.
      Process judged = process;
      options_.suppressions.Apply(judged);
      ListGroups(*judged.inventory);
    } else {
      records_.totals = process.totals;
      ListSites(process);
    }
    if (options_.leak_check == MemcheckOptions::LeakCheck::kNo) return;
    if (unproven_.blocks > 0) {
      Note(StrCat(FormatCount(unproven_.bytes), " bytes in ", FormatCount(unproven_.blocks),
                  " blocks look lost, but are not counted."));
    }
    std::vector<Loss> losses;
    for (auto& [key, loss] : losses_) losses.push_back(std::move(loss));
    std::ranges::stable_sort(losses, {}, [](const Loss& loss) {
      return std::pair(loss.amount.bytes + loss.indirect_bytes, loss.amount.blocks);
    });
    for (size_t i = 0; i < losses.size(); ++i) AddLoss(losses[i], i + 1, losses.size());
  }

  void Note(const std::string& text) {
    if (std::ranges::count(records_.notes, text) == 0) records_.notes.push_back(text);
  }

 private:
  Stack Cut(const Stack& stack) const { return CutStack(stack, options_.callers); }
  Record::Part PartOf(std::string text, const StackRef& stack) const {
    return {std::move(text), stack ? ShowStack(Cut(*stack)) : std::vector<ShownFrame>()};
  }

  Record Describe(const MemoryError& error) const {
    const uint64_t size = error.size.value_or(0);
    const auto address = [&](uint64_t offset) {
      return absl::StrFormat("Address 0x%x is ", error.address + offset);
    };
    const std::string block = StrCat(" a block of size ", FormatCount(size));
    if (error.kind == MemoryErrorKind::kOverflow) {
      return {"InvalidWrite",
              {PartOf(StrCat("Invalid write of size ", error.overrun.value_or(1),
                             ", noticed only later"),
                      error.free_stack),
               PartOf(address(size) + "0 bytes after" + block + " alloc'd", error.alloc_stack)}};
    }
    if (error.kind == MemoryErrorKind::kMismatchedFree) {
      return {"MismatchedFree",
              {PartOf("Mismatched free() / delete / delete []", error.stack),
               PartOf(address(0) + "0 bytes inside" + block + " alloc'd", error.alloc_stack)}};
    }
    Record record = {"InvalidFree",
                     {PartOf("Invalid free() / delete / delete[] / realloc()", error.stack)}};
    if (error.kind == MemoryErrorKind::kDoubleFree) {
      record.parts.push_back(
          PartOf(address(0) + "0 bytes inside" + block + " free'd", error.free_stack));
      if (error.alloc_stack)
        record.parts.push_back(PartOf("Block was alloc'd at", error.alloc_stack));
    } else {
      record.parts.push_back(PartOf(
          address(0) + error.detail + (error.size ? StrCat(" of size ", size, " alloc'd") : ""),
          error.alloc_stack));
    }
    return record;
  }

  void AddError(MemoryError error) {
    if (error.kind == MemoryErrorKind::kMismatchedFree) {
      if (!options_.shows_mismatched_frees) return;
    } else {
      records_.was_aborted_by_allocator |= records_.facts.fatal_signal == SIGABRT;
    }
    error.stack = std::make_shared<Stack>(Cut(*error.stack));
    if (Suppresses(options_.suppressions.FindRule(error), error.count)) return;
    Record record = Describe(error);
    records_.error_count += error.count;
    const auto [context, is_new] = contexts_.try_emplace(
        record.kind + StackKey(error.lead(), kCallersOfContext), records_.errors.size());
    if (!is_new) {
      records_.errors[context->second].count += error.count;
      return;
    }
    ++records_.error_contexts;
    record.count = error.count;
    if (error.kind != MemoryErrorKind::kOverflow) record.rule = RuleOf({"Memcheck:Free"}, record);
    records_.errors.push_back(std::move(record));
  }

  bool Suppresses(const std::string& rule, int64_t errors) {
    if (rule.empty()) return false;
    records_.suppressed_count += errors;
    records_.suppressed_contexts += errors > 0;
    records_.used_rules[rule] += std::max<int64_t>(errors, 1);
    return true;
  }

  // The result is null if those blocks make no record.
  Loss* Count(Verdict verdict, Amount amount, bool is_uncertain, const std::string& key) {
    if (amount.blocks == 0) return nullptr;
    *records_.in_use += amount;
    if (is_uncertain && verdict != Verdict::kReachable) {
      unproven_ += amount;
      return nullptr;
    }
    Loss& loss = losses_[{verdict, key}];
    loss.verdict = verdict;
    loss.amount += amount;
    return &loss;
  }

  void ListSites(const Process& process) {
    for (const Site& site : process.sites) {
      if (site.heap != kMallocHeap || !site.verdicts) continue;
      const bool is_runtimes = (options_.frees_libc && IsKeptByLibc(*site.stack)) ||
                               (options_.frees_libstdcxx && IsKeptByLibstdcxx(*site.stack));
      const std::string key =
          StackKey(*site.stack, std::min(options_.callers, options_.compared_callers));
      for (const Verdict verdict : kJudgedVerdicts) {
        const Amount amount = (*site.verdicts)[verdict];
        if (is_runtimes && !IsLost({.verdict = verdict})) {
          records_.totals->frees += amount.blocks;
        } else if (Loss* loss = Count(verdict, amount, site.uncertain, key)) {
          if (!loss->stack) loss->stack = Cut(*site.stack);
          for (const OwnedLoss& owned : site.owned_losses)
            loss->indirect_bytes += verdict == Verdict::kDefinitelyLost ? owned.amount.bytes : 0;
        }
      }
    }
  }

  void ListGroups(const Inventory& inventory) {
    for (const BlockGroup& group : inventory.groups) {
      for (const Verdict verdict : kJudgedVerdicts) {
        const Amount amount = group.verdicts.value_or(Verdicts())[verdict];
        if (verdict != Verdict::kReachable && amount.blocks > 0 &&
            Suppresses(group.suppressed_by, 0)) {
          *records_.in_use += amount;
          records_.suppressed_blocks += amount;
          continue;
        }
        const bool is_open = verdict != Verdict::kReachable && amount.blocks > 0 &&
                             !group.uncertain && options_.error_kinds.contains(verdict) &&
                             options_.suppressions.NeedsStack(verdict);
        if (is_open && options_.leak_check != MemcheckOptions::LeakCheck::kNo) {
          records_.has_failed = true;
          Note(StrCat("The check has failed: ", kLossesNeedStacks, "."));
        }
        Loss* loss = Count(verdict, amount, is_open || group.uncertain, GroupKey(group));
        if (loss == nullptr) continue;
        loss->group = GroupName(group, amount.blocks);
        for (const OwnedGroup& owned : group.owned)
          loss->indirect_bytes += verdict == Verdict::kDefinitelyLost ? owned.amount.bytes : 0;
      }
    }
  }

  void AddLoss(const Loss& loss, size_t number, size_t count) {
    const bool is_full = options_.leak_check == MemcheckOptions::LeakCheck::kFull;
    // A walk cannot tell the C library's blocks from the program's, and a program that the
    // allocator has ended had no chance to free its own.
    const bool says_nothing =
        loss.verdict == Verdict::kReachable && (!loss.stack || records_.was_aborted_by_allocator);
    const bool is_error = is_full && !says_nothing && options_.error_kinds.contains(loss.verdict);
    if (loss.stack &&
        Suppresses(options_.suppressions.FindRule(*loss.stack, loss.verdict), is_error)) {
      records_.suppressed_blocks += loss.amount;
      return;
    }
    records_.verdicts[loss.verdict] += loss.amount;
    records_.error_count += is_error;
    records_.error_contexts += is_error;
    if (!is_full || says_nothing || !options_.shown_kinds.contains(loss.verdict)) return;

    const auto kind = static_cast<size_t>(loss.verdict);
    const int64_t bytes = loss.amount.bytes + loss.indirect_bytes;
    const std::string shares = StrCat(" (", FormatCount(loss.amount.bytes), " direct, ",
                                      FormatCount(loss.indirect_bytes), " indirect)");
    Record record = {.kind = kLeakXmlKinds[kind], .leaked = Amount{loss.amount.blocks, bytes}};
    record.parts.push_back(
        {StrCat(FormatCount(bytes), loss.indirect_bytes != 0 ? shares : "", " bytes in ",
                FormatCount(loss.amount.blocks), " blocks are ", kLeakStates[kind],
                " in loss record ", FormatCount(number), " of ", FormatCount(count)),
         loss.stack ? ShowStack(*loss.stack) : std::vector<ShownFrame>(1)});
    if (loss.stack) {
      record.rule =
          RuleOf({"Memcheck:Leak", StrCat("match-leak-kinds: ", kLeakKindWords[kind])}, record);
    } else {
      record.parts.push_back({"The walk found: " + loss.group});
    }
    records_.losses.push_back(std::move(record));
  }

  ProcessRecords& records_;
  const MemcheckOptions& options_;
  std::map<std::string, size_t> contexts_;  // Their positions among the errors.
  std::map<std::pair<Verdict, std::string>, Loss> losses_;
  Amount unproven_;
};

}  // namespace

ProcessRecords MakeRecords(pid_t pid, std::span<const Process* const> programs, ProcessFacts facts,
                           const MemcheckOptions& options) {
  ProcessRecords records = {.pid = pid, .facts = std::move(facts)};
  records.notes = records.facts.notes;
  RecordMaker maker(records, options);
  for (const Process* program : programs) {
    maker.AddErrors(*program);
    const bool has_failed = OutcomeOf(*program).check == Completeness::kFailed;
    records.has_failed |= has_failed;
    if (const std::string gap = GapInCheck(*program); !gap.empty())
      maker.Note((has_failed ? "The check has failed for " : "Not all was checked in ") + gap);
  }
  if (records.was_aborted_by_allocator)
    maker.Note("The allocator ended the program after that error. valgrind would have gone on.");
  if (programs.empty()) return records;
  if (!programs.back()->ended) maker.Note("It still runs, and is not checked from here on.");
  maker.AddDescriptors(*programs.back());
  maker.AddHeap(*programs.back());
  return records;
}

}  // namespace mlbpf
