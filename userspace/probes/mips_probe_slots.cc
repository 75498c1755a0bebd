#include "probes/mips_probe_slots.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "absl/strings/str_cat.h"

namespace mlbpf {
namespace {

// A name among the abstract sockets, so that other agents see it too, and it goes when we do.
std::shared_ptr<Fd> ReserveSlot(const ObjectFile& file, int mips_slot) {
  struct stat identity {};
  fstat(file.fd(), &identity);
  sockaddr_un address = {.sun_family = AF_UNIX};
  // Every release must use this very name, or two of them could share a slot.
  absl::StrCat("mlbpf-lane-", identity.st_dev, "-", identity.st_ino, "-", mips_slot)
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  auto reservation = std::make_shared<Fd>(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return bind(reservation->get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0
             ? reservation
             : nullptr;
}

}  // namespace

absl::StatusOr<MipsProbeSlot> MipsProbeSlots::Take(ObjectFile& file, uint64_t bias) {
  std::erase_if(by_address_, [](const auto& entry) { return entry.second.reservation.expired(); });
  Shared& shared = by_address_[{file.id(), bias}];
  if (std::shared_ptr<void> reservation = shared.reservation.lock(); reservation && holds_execs_) {
    return MipsProbeSlot{shared.plan, std::move(reservation)};
  }
  int mips_slot = 0;
  for (;
       planner_.Plan(file, mips_slot).status.ok() && !planner_.Plan(file, mips_slot).probes.empty();
       ++mips_slot) {
    if (const std::shared_ptr<void> reservation = ReserveSlot(file, mips_slot)) {
      shared = {&planner_.Plan(file, mips_slot), reservation};
      return MipsProbeSlot{shared.plan, reservation};
    }
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("on MIPS only ", mips_slot, " processes can safely have probes on it at once"));
}

}  // namespace mlbpf
