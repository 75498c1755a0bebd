// The file descriptors that a program has opened, kept from the calls that open and close them.
//
// A call is reported when it returns, so one thread's close can arrive after another's open that
// was given the same number. A close therefore touches only what existed when it was entered.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "heaps/site_counts.h"
#include "probes/events.h"
#include "proc/process_dir.h"

namespace mlbpf {

class DescriptorLedger {
 public:
  explicit DescriptorLedger(HeapId heap) : heap_(heap) {}

  // A double close is a failed close of a descriptor that was seen closed. A loop that closes every
  // number starts the same way, so each is held back until such a loop would have shown itself.
  // The result is one whose wait is over.
  std::optional<BadRelease> Apply(const FinishedCall& call);
  // All whose wait is over at `now_ns`; UINT64_MAX when no more calls will come.
  std::vector<BadRelease> TakeAllDue(uint64_t now_ns);

  // The descriptors that the process has now are not its leaks. Call it before the first Apply.
  void Inherit(const ProcessDir& process);
  // Drops what the process has closed unseen. After Inherit, it also adds without a stack what the
  // process got in other ways, such as from recvmsg. Returns what each descriptor refers to; for a
  // process that is gone, what was last seen.
  std::map<uint64_t, std::string> Reconcile(const ProcessDir& process);

  // Each has a size of 1.
  std::vector<RawBlock> Blocks() const;
  std::vector<RawSite> Sites() const;

 private:
  struct Descriptor {
    RawBlock block;
    std::string target;
  };
  struct Suspect {
    BadRelease release;
    uint64_t due_ns = 0;
  };

  void Open(int fd, const FinishedCall& call);
  void Close(int fd, const FinishedCall& call);
  void CloseRange(uint32_t first, uint32_t last, const FinishedCall& call);
  void JudgeFailedClose(int fd, const FinishedCall& call);
  std::optional<BadRelease> TakeDue(uint64_t now_ns);
  void FollowList(const std::set<uint64_t>& listed);
  void ForgetUntraced(int fd);

  HeapId heap_;
  std::map<uint64_t, Descriptor> open_;
  std::map<uint64_t, RawFreedBlock> closed_;  // No number is in both.
  std::map<uint64_t, Descriptor> untraced_;   // In /proc, but neither inherited nor seen opened.
  std::optional<std::set<uint64_t>> inherited_;
  std::deque<Suspect> suspects_;
  // These close numbers that were never open, so they do not claim to own what they close.
  std::set<StackId> sweepers_;
  SiteCounts counts_;
};

}  // namespace mlbpf
