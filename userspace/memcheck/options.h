// valgrind's command line, as far as mlbpf-memcheck can honour it.
#pragma once

#include <climits>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/suppressions.h"
#include "analysis/valgrind_rules.h"
#include "base/status.h"

namespace mlbpf {

// A file whose name may hold %p, or else a descriptor.
struct LogPlace {
  std::string pattern;
  int fd = -1;
};

// The defaults are valgrind's.
struct MemcheckOptions {
  enum class LeakCheck : uint8_t { kNo, kSummary, kFull };
  enum class Descriptors : uint8_t { kNo, kYes, kAll };

  std::vector<std::string> command;
  std::vector<std::string> words;  // The options as they were given, from all their sources.
  bool wants_help = false;
  bool wants_version = false;

  LeakCheck leak_check = LeakCheck::kSummary;
  LeakKinds shown_kinds = {Verdict::kDefinitelyLost, Verdict::kPossiblyLost};
  LeakKinds error_kinds = {Verdict::kDefinitelyLost, Verdict::kPossiblyLost};
  int error_status = 0;
  int callers = 12;                // The allocator's function is the first.
  int compared_callers = INT_MAX;  // Losses whose stacks agree so far are one record.
  bool frees_libc = true;
  bool frees_libstdcxx = true;
  bool shows_mismatched_frees = true;
  bool checks_overflows = true;
  Descriptors descriptors = Descriptors::kNo;
  Suppressions suppressions;
  bool generates_suppressions = false;

  bool traces_children = false;
  std::vector<std::string> skipped_programs;
  std::vector<std::string> skipped_arguments;
  bool silences_forks = false;
  std::optional<std::string> user;

  int verbosity = 1;  // 0 is quiet.
  bool lists_rules = false;
  LogPlace log = {.fd = 2};
  bool writes_xml = false;
  LogPlace xml;
  std::string xml_comment;
  std::vector<std::string> error_markers;  // None, or the lines before and after each error.

  // What the user must be told, even under -q: each option that has no effect, and each file that
  // was not read.
  std::vector<std::string> warnings;
};

// Reads ~/.valgrindrc, VALGRIND_OPTS and ./.valgrindrc, and then `arguments`.
absl::StatusOr<MemcheckOptions> ReadMemcheckOptions(const std::vector<std::string>& arguments);

std::string MemcheckHelp();

}  // namespace mlbpf
