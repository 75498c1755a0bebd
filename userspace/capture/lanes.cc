#include "capture/lanes.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "absl/strings/str_cat.h"

namespace mlbpf {
namespace {

// A name among the abstract sockets, so that other agents see it too, and it goes when we do.
std::shared_ptr<Fd> ClaimLane(const ObjectFile& file, int lane) {
  struct stat identity {};
  fstat(file.fd(), &identity);
  sockaddr_un address = {.sun_family = AF_UNIX};
  absl::StrCat("mlbpf-lane-", identity.st_dev, "-", identity.st_ino, "-", lane)
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  auto claim = std::make_shared<Fd>(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return bind(claim->get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ? claim
                                                                                        : nullptr;
}

}  // namespace

absl::StatusOr<Lane> Lanes::Take(ObjectFile& file, uint64_t bias) {
  std::erase_if(by_address_, [](const auto& entry) { return entry.second.claim.expired(); });
  Shared& shared = by_address_[{file.id(), bias}];
  if (std::shared_ptr<void> claim = shared.claim.lock(); claim && holds_execs_) {
    return Lane{shared.plan, std::move(claim)};
  }
  int lane = 0;
  for (; planner_.Plan(file, lane).status.ok() && !planner_.Plan(file, lane).probes.empty();
       ++lane) {
    if (const std::shared_ptr<void> claim = ClaimLane(file, lane)) {
      shared = {&planner_.Plan(file, lane), claim};
      return Lane{shared.plan, claim};
    }
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("on MIPS only ", lane, " processes can safely have probes on it at once"));
}

}  // namespace mlbpf
