#include "inventory/confirmation.h"

#include <algorithm>
#include <cstdint>

#include "base/clock.h"
#include "scan/block_index.h"

namespace mlbpf {
namespace {

// Memory that is used again brings stale pointers to life, which clear a few lost blocks in every
// round. Pointers that merely moved run out, so a round that clears less than this share is quiet.
constexpr size_t kNoiseDivisor = 1000;
constexpr int kFewestQuietRounds = 4;
// Looking between the words doubles the time of a round, so a large heap gets it only this often.
constexpr int kRoundsPerThoroughOne = 4;

}  // namespace

void Confirmation::NoteSpans(absl::Span<const HeapSpan> spans) {
  const std::vector<Block>& blocks = suspects_.blocks();
  for (const HeapSpan& span : spans) {
    while (sights_.size() < blocks.size()) {
      const Block& block = blocks[sights_.size()];
      const AddressRange range = {block.address, block.address + block.size};
      if (range.start > span.range.start && range.start >= span.range.end) break;
      sights_.push_back(Confirms(span, range)        ? Sight::kLive
                        : span.range.Overlaps(range) ? Sight::kGone
                                                     : Sight::kNothing);
    }
  }
}

// A block with no span may have been unmapped. But one walk that lost its way must not clear every
// loss.
bool Confirmation::ClearGone() {
  sights_.resize(suspects().size());
  const std::vector<uint64_t> unseen_before = std::exchange(unseen_, {});
  const auto is_gone = [&](BlockNumber block) {
    if (sights_[block] != Sight::kNothing) return sights_[block] == Sight::kGone;
    const uint64_t address = suspects()[block].address;
    if (std::ranges::binary_search(unseen_before, address)) return true;
    if (IsLost(suspects()[block])) unseen_.push_back(address);
    return false;
  };
  suspects_.ClearFreed(is_gone, verdicts_);
  return unseen_.empty();
}

bool Confirmation::AreAllKnown() const {
  return std::ranges::all_of(suspects(), [&](const Block& block) {
    return !IsLost(block) || std::ranges::binary_search(known_lost_, block.address);
  });
}

absl::Status Confirmation::Run(ScanTarget& target, PassOptions options,
                               absl::FunctionRef<void()> finish_walk) {
  options.digest = true;
  options.look_again = [&] { return target.LookAgain(); };
  options.finds_ends = std::ranges::any_of(
      suspects(), [](const Block& block) { return block.may_be_empty_array != 0; });
  const uint64_t start = MonotonicNanos();
  for (int round = 0, quiet = 0; suspects_.lost() != 0; ++round) {
    if (round == Suspects::kMaxRounds) return Suspects::NoAgreement();
    const size_t lost = suspects_.lost();
    const bool is_slow = target.Pause() - start > Suspects::kLongestQuietNs;
    options.finds_hidden = !is_slow || round % kRoundsPerThoroughOne == 0;
    sights_.clear();
    RETURN_IF_ERROR(suspects_.Round(target, options, verdicts_));
    finish_walk();
    const bool saw_all = ClearGone();
    quiet = lost - suspects_.lost() <= lost / kNoiseDivisor ? quiet + 1 : 0;
    if (!saw_all) continue;
    if (AreAllKnown()) break;
    ASSIGN_OR_RETURN(const bool still, target.StoodStill());
    if ((still && options.finds_hidden) || quiet >= Suspects::kQuietRounds ||
        (is_slow && quiet >= kFewestQuietRounds && round + 1 >= Suspects::kSlowQuietRounds)) {
      break;
    }
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
