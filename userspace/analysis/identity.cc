#include "analysis/identity.h"

#include <algorithm>

namespace mlbpf {
namespace {

bool HasIdentities(const Snapshot& snapshot) { return snapshot.trace_id != 0; }

bool WasTakenSinceBootOf(const Snapshot& snapshot, const Snapshot& other) {
  return snapshot.time >= other.time - absl::Nanoseconds(other.monotonic_ns);
}

// Release 0.1.0 stored no start time. A process that was running then had its pid to itself.
bool WasRunningAs(ListedProcess old, ListedProcess known) {
  return !old.process.ended && WasTakenSinceBootOf(old.snapshot, known.snapshot) &&
         known.process.start_ns <= old.snapshot.monotonic_ns;
}

}  // namespace

// The budget's start tells apart the services of release 0.1.0, which had no trace id.
bool IsSameCapture(ListedProcess a, ListedProcess b) {
  if (a.snapshot.trace_id != b.snapshot.trace_id) return false;
  return HasIdentities(a.snapshot) || a.process.overhead.since_ns == b.process.overhead.since_ns;
}

bool IsSameProgram(ListedProcess a, ListedProcess b) {
  const Process& one = a.process;
  const Process& other = b.process;
  if (one.key.pid != other.key.pid) return false;
  if (IsSameCapture(a, b)) {
    return one.key == other.key && (HasIdentities(a.snapshot) || one.exe == other.exe);
  }
  if (one.exe != other.exe) return false;
  if (HasIdentities(a.snapshot) && HasIdentities(b.snapshot)) {
    return a.snapshot.boot_id == b.snapshot.boot_id && one.start_ns == other.start_ns &&
           (one.start_ns != 0 || one.is_kernel());
  }
  const bool a_is_older = a.snapshot.time < b.snapshot.time;
  return a_is_older ? WasRunningAs(a, b) : WasRunningAs(b, a);
}

const Process* FindProgram(const Snapshot& snapshot, ListedProcess wanted) {
  const auto found =
      std::find_if(snapshot.processes.rbegin(), snapshot.processes.rend(), [&](const Process& one) {
        return IsSameProgram({snapshot, one}, wanted);
      });
  return found == snapshot.processes.rend() ? nullptr : &*found;
}

}  // namespace mlbpf
