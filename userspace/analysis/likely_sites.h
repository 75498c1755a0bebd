// Tells which sites' blocks end up lost, from windows that saw no release.
//
// A window knows the latest allocation at each address, and a later walk knows which addresses hold
// lost blocks. But a healthy block may have been freed in between, and the leak given its address.
// So a site is likely only by one of three tests:
//
// 1. Many blocks of its size stay allocated, so a freed address seldom goes to the leak, and far
//    more of the site's blocks are lost than that explains.
// 2. Nearly every block that it made is lost, and no other site comes close.
// 3. Most of the blocks that it left behind are lost, and the other sites' losses are too few to be
//    the leak, whose rate is known from the walks.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

namespace mlbpf {

// One window, with what the next walk found.
struct WindowSample {
  // The latest allocation at one address.
  struct Block {
    uint32_t site = 0;
    uint32_t thread = 0;
    uint64_t size = 0;  // Its usable size.
    double age = 0;     // At the window's end.
    bool is_lost = false;
  };

  double seconds = 0;
  double pace = 1;  // Under the probes, the process kept at least this share of its speed.
  double untrapped_share = 1;  // One that waits between its jobs may have kept only this share.
  double delay = 0;            // From the window's end until the walk had chosen its suspects.
  std::map<uint64_t, double>
      loss_rates;  // By size: blocks a second between the two walks around it.
  std::vector<Block> blocks;
  std::map<uint32_t, int64_t> replaced;  // By site: its blocks whose address was given out again.

  // The youngest blocks are mostly passing ones, whose reuse the window had no time to see.
  double least_age() const { return seconds / 10; }
};

class LikelySites {
 public:
  void Add(const WindowSample& window);
  // By all windows so far.
  std::set<uint32_t> Find() const;

 private:
  struct SiteCounts {
    int64_t kept = 0;  // Old enough, and not replaced within the window.
    int64_t lost = 0;  // Of those.
    int64_t replaced = 0;
    double by_reuse = 0;  // Reuse alone would make at most this many look lost, on average.
    int windows_with_losses = 0;
    int64_t moments = 0;  // The lost ones were made at this many separate times.
  };
  struct Tally {
    void Add(const Tally& other);
    void FindIn(std::set<uint32_t>& found) const;

    std::map<uint32_t, SiteCounts> sites;
    // How many blocks the windows should have seen being lost, if the probes slowed the process as
    // much as they may have, and if they did not.
    double fewest_losses = 0;
    double losses = 0;
    double untrapped_losses = 0;  // The same, if nothing made up for the time of the traps.
  };

  std::map<uint64_t, Tally> by_size_;
  Tally all_sizes_;  // This serves a site whose blocks vary in size.
};

}  // namespace mlbpf
