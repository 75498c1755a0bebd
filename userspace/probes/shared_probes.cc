#include "probes/shared_probes.h"

#include "base/clock.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<SharedProbes>> SharedProbes::Create(ProbeEngine& engine) {
  ASSIGN_OR_RETURN(const PidNamespace pid_namespace, OwnPidNamespace());
  if (!pid_namespace.is_first) {
    return WithHint(absl::FailedPreconditionError(
                        "--exact would also probe the processes outside this PID namespace"),
                    "Run it on the host, or trace single processes exactly with --pin");
  }
  RETURN_IF_ERROR(engine.records().Open());
  return std::unique_ptr<SharedProbes>(new SharedProbes(engine));
}

absl::StatusOr<uint64_t> SharedProbes::Require(const ObjectFile& file, const ProbePlan& plan) {
  const auto [entry, is_new] = armed_ns_[&file].try_emplace(&plan);
  if (!is_new) return entry->second;
  const absl::Status status = probes_.Add(file, {&plan}, /*epoch=*/0);
  probes_.Arm();
  return entry->second = status.ok() ? absl::StatusOr<uint64_t>(MonotonicNanos()) : status;
}

void SharedProbes::RemoveFromReplacedFiles(const std::set<ModuleId>& mapped) {
  std::erase_if(armed_ns_, [&](const auto& entry) {
    const ObjectFile& file = *entry.first;
    const bool replaced = !mapped.contains(file.id()) && (file.Changed() || file.IsDeleted());
    if (replaced) probes_.Remove(&file);
    return replaced;
  });
}

void SharedProbes::AddFilesTo(std::set<ModuleId>& files) const {
  for (const auto& [file, plans] : armed_ns_) files.insert(file->id());
}

}  // namespace mlbpf
