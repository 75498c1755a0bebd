// One program that the service watches, with or without probes. Times are monotonic seconds.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "capture/probed_process.h"
#include "proc/pulse.h"
#include "session/background_figures.h"
#include "session/policy.h"
#include "session/program.h"

namespace mlbpf {

// Seconds that may be spent. They accrue at a steady rate up to a ceiling, and can be overdrawn.
struct Allowance {
  double credit = 0;

  void Earn(double seconds, double ceiling) { credit = std::min(credit + seconds, ceiling); }
};

// One unbroken time under probes.
struct Stint {
  ProbedProcess* process = nullptr;
  Program* program = nullptr;  // Null once it is over, while its last traps are being counted.
  bool is_window = false;
  double began = 0;
  double ended = 0;
  Traps counted;
  double cost = 0;
  double scan_began = 0;
  std::optional<uint64_t> scanned_cpu_ns;  // The process's, when its last good scan began.
  // Of a window that is being scanned.
  double recorded_seconds = 0;
  double recording_cost = 0;
  int64_t blocks = 0;
  // What it showed last. That holds for as long as the process does not run.
  std::optional<Process> description;
  uint64_t described_cpu_ns = 0;
};

struct Subject {
  pid_t pid() const { return known.key.pid; }
  bool IsProbed() const { return stint && stint->program != nullptr; }

  Process known;  // Its identity, figures and overhead.
  BackgroundFigures figures;
  uint64_t serial = 0;
  Treatment treatment = Treatment::kBudgeted;
  bool treated_by_hand = false;
  bool is_shell = false;
  double program_start = 0;  // Where that is known to be later than the start of the process.

  uint64_t cpu_ns = 0;
  uint64_t figures_cpu_ns = 0;
  Footprint peak;
  double last_ran = 0;
  double recent_growth = 0;  // In bytes, which fade.

  Allowance allowance;
  bool has_earned = false;
  std::optional<Stint> stint;
  double last_probed = 0;
  absl::Status untraceable;  // Why the last stint saw nothing.
  // It is too busy, or untraceable, to be traced all the time before then.
  double next_try = 0;
  double try_pause = 0;

  bool busy = false;
  bool slows_children = false;  // That is why it is busy.
  Footprint peak_at_window;
  double last_window = 0;
  double scan_cost_per_byte = 0;  // Of the traps during its last window's scan.

  // The last stint that is over, with the findings of all before it.
  std::optional<Process> past;
};

using Subjects = std::map<pid_t, Subject>;

}  // namespace mlbpf
