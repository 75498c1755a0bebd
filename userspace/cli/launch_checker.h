// What checks the command of `run` and of mlbpf-memcheck: probes, or without the privilege for
// those, a walk of each heap at its exit.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "app/runner.h"
#include "base/status.h"
#include "collector/exit_walks.h"
#include "collector/launch_listener.h"
#include "collector/launch_probes.h"
#include "collector/options.h"
#include "symbolizer/names/symbolizer.h"

namespace mlbpf {

inline constexpr char kWithoutBpf[] =
    "Without privilege, each heap is walked at its exit, which finds losses by type and size.";
inline constexpr char kHowToGetBpf[] =
    "Stacks and bad frees need BPF: use sudo with --user, or a container with --privileged.";

// It must outlive the runner's last snapshot.
class LaunchChecker {
 public:
  // `needs_probes` names an option that a walk cannot honour, or is empty.
  absl::Status Start(Runner& runner, CollectorOptions options, const SymbolizerOptions& symbols,
                     const std::string& needs_probes = "");

  bool has_probes() const { return probes_.has_value(); }
  LaunchListener& listener() { return probes_ ? static_cast<LaunchListener&>(*probes_) : *walks_; }

 private:
  std::optional<LaunchProbes> probes_;
  std::unique_ptr<ConfinedSymbolizer> symbolizer_;
  std::optional<ExitWalks> walks_;
};

}  // namespace mlbpf
