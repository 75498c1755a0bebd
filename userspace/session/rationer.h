// Decides which subjects carry probes, and for how long.
//
// Each subject earns an allowance of time for traps. One that stays within it is traced all the
// time, if there is a place. One that overdraws it is busy: it loses its probes at that moment, and
// while it grows it gets a window whenever it has saved enough for one.
#pragma once

#include <climits>

#include "session/stints.h"

namespace mlbpf {

class Rationer {
 public:
  Rationer(Stints& stints, Subjects& subjects, const Policy& policy, LinkMethod method);

  int max_probed() const;
  // Pinned subjects take none. Negative while more are probed than max_probed allows.
  int FreePlaces() const;
  // Fewer processes are probed than max_probed allows, because mlbpf has run out of something.
  bool IsShort() const { return affordable_ < max_probed(); }
  // How soon Advance must be called again.
  absl::Duration Patience() const;

  // Call it about once a second, after the subjects' pulses were read.
  void Tend();
  // Ends what has been cut off or has recorded enough, and starts one stint. True if more can
  // start.
  bool Advance();
  // Traces a subject that has no stint from now on, whether or not there is a place.
  void Begin(Subject& subject);
  // Before the subject goes, or when its treatment has changed.
  void Stop(Subject& subject, const Moment& moment = {});
  // It loses its probes, and is not traced all the time for a while.
  void MakeBusy(Subject& subject);
  // Starts the scan of the window that is recording, if there is one.
  void CloseWindow();
  // For a snapshot: starts the scans for which the time can be spared.
  void StartScans(bool with_blocks);
  // Waits for them as long as a snapshot may.
  void AwaitScans();
  Process Describe(Subject& subject, bool with_blocks);

 private:
  bool HasRoomForProbes() const;
  double Rate() const;
  double WindowCost(const Subject& subject) const;
  std::optional<double> Limit(const Subject& subject) const;
  void Settle(Subject& subject, double elapsed);
  void Postpone(Subject& subject);
  void FitToResources();
  void Rotate(const std::vector<Subject*>& waiting);
  void OpenWindow();
  void EndScannedWindows();

  Stints& stints_;
  Subjects& subjects_;
  const Policy& policy_;
  const LinkMethod method_;
  const int processors_;
  double now_;
  double next_rotation_ = 0;

  std::vector<Subject*> probed_;  // But for the window.
  std::vector<pid_t> starting_;   // The next comes last.
  Subject* window_ = nullptr;
  double recording_plan_ = 0;
  std::vector<Subject*> scanned_windows_;

  int affordable_ = INT_MAX;
  double next_raise_ = 0;

  double machine_spent_ = 0;
  Allowance machine_;    // For all subjects' traps.
  Allowance scanning_;   // For mlbpf's own time.
  Allowance attaching_;  // Likewise.
};

}  // namespace mlbpf
