// Puts probes on a subject and takes them off again, and keeps what they cost and what they found.
#pragma once

#include "capture/lifecycle.h"
#include "capture/trap_cost.h"
#include "session/session.h"
#include "session/subject.h"

namespace mlbpf {

class Stints {
 public:
  Stints(Session& session, Lifecycle& lifecycle, TrapCost cost)
      : session_(session), lifecycle_(lifecycle), cost_(cost) {}

  const TrapCost& cost() const { return cost_; }
  // The seconds of all subjects' traps so far.
  double spent() const { return spent_; }
  // Whether a window has proved a loss at a new site since the last call.
  bool TakeNews() { return std::exchange(news_, false); }

  // `seconds` is what its traps may cost until the next Allow.
  void Begin(Subject& subject, bool is_window, std::optional<double> seconds);
  void Allow(Subject& subject, std::optional<double> seconds);
  // Charges the subject for its traps since the last call.
  void Account(Subject& subject);
  void Charge(Subject& subject, double seconds);

  // A window stops recording, and is scanned on another thread.
  void ScanWindow(Subject& subject);
  // Keeps what a window's scan has found, if that has ended.
  void End(Subject& subject, const Moment& moment = {});
  // Lets go of a stint that has ended.
  void Release(Subject& subject);

  // These two need a subject that is probed. No scan is started if it has not run since the last.
  void StartScan(Subject& subject, bool with_blocks);
  // With what earlier stints proved.
  Process Describe(Subject& subject, bool with_blocks);

  Shortages& shortages() { return session_.instruments().tracer.shortages(); }

 private:
  double SecondsPerTrap() const;
  void EstimateRates(const Subject& subject, double recorded_seconds, Process& sample) const;

  Session& session_;
  Lifecycle& lifecycle_;
  const TrapCost cost_;
  int count_ = 0;
  double spent_ = 0;
  bool news_ = false;
};

}  // namespace mlbpf
