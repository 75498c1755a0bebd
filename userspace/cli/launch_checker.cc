#include "cli/launch_checker.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "outputs/trace_flags.h"

namespace mlbpf {
namespace {

bool HasAdminCapability() {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
  return syscall(SYS_capget, &header, sets) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0;
}

}  // namespace

absl::Status LaunchChecker::Start(Runner& runner, CollectorOptions options,
                                  const SymbolizerOptions& symbols,
                                  const std::string& needs_probes) {
  LaunchProbes::Prepare(options);
  absl::Status status = StartCollector(runner, options, symbols);
  if (status.ok()) {
    probes_.emplace(runner.collector());
    return status;
  }
  // Root with all its rights expects stacks, and should learn what the kernel lacks.
  if (!absl::IsPermissionDenied(status) && HasAdminCapability()) return status;
  if (!needs_probes.empty()) return WithContext(status, needs_probes + " needs BPF");
  symbolizer_ = std::make_unique<ConfinedSymbolizer>(symbols);
  runner.UseWithoutProbes(walks_.emplace(options, *symbolizer_, *symbolizer_));
  return absl::OkStatus();
}

}  // namespace mlbpf
