// What valgrind would say of one process. The text and the XML are both made from this.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "memcheck/options.h"
#include "model/snapshot.h"

namespace mlbpf {

// What a snapshot does not hold of a process.
struct ProcessFacts {
  pid_t parent = 0;
  std::vector<std::string> arguments;
  bool is_fork = true;  // It has run no program of its own.
  int fatal_signal = 0;
  std::map<int, std::string> descriptors;  // At its exit, with what they refer to.
  std::vector<std::string> notes;
};

struct ShownFrame {
  uint64_t address = 0;  // Within its file.
  std::string object;
  Location place;
  std::string pattern;  // The line of a rule that matches it.
};

struct Record {
  struct Part {
    std::string text;
    std::vector<ShownFrame> frames;
  };
  std::string kind;         // As the XML has it, such as "Leak_DefinitelyLost".
  std::vector<Part> parts;  // The first says what is wrong.
  int64_t count = 1;
  std::optional<Amount> leaked;
  // The lines of a rule that would suppress it, from its kind on. Empty if no rule can.
  std::vector<std::string> rule;
};

struct ProcessRecords {
  pid_t pid = 0;
  ProcessFacts facts;
  std::vector<std::string> notes;  // What was not checked, or not proven.
  bool has_failed = false;         // The check could not be made.
  bool was_aborted_by_allocator = false;

  std::vector<Record> errors;
  std::vector<Record> descriptors;
  std::vector<Record> losses;  // Only those that are to be shown.

  std::optional<Amount> in_use;  // Absent if the heap was not judged.
  std::optional<Totals> totals;  // Absent without probes.
  Verdicts verdicts;
  Amount suppressed_blocks;

  int64_t error_count = 0;
  int64_t error_contexts = 0;
  int64_t suppressed_count = 0;
  int64_t suppressed_contexts = 0;
  std::map<std::string, int64_t> used_rules;
};

// `programs` are those that the process has run, in order. No rule must have been applied to them.
ProcessRecords MakeRecords(pid_t pid, std::span<const Process* const> programs, ProcessFacts facts,
                           const MemcheckOptions& options);

}  // namespace mlbpf
