#include "server/acceptor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <future>
#include <list>

#include "absl/time/clock.h"

namespace mlbpf {
namespace {

struct Call {
  std::string party;
  std::future<void> thread;  // Destroying it waits for the end.

  bool HasEnded() const {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
};

}  // namespace

Acceptor::Acceptor(int listener, PartyOf party_of, Serve serve)
    : listener_(listener),
      party_of_(std::move(party_of)),
      serve_(std::move(serve)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this] { Accept(); }) {}

Acceptor::~Acceptor() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Acceptor::Accept() const {
  std::list<Call> calls;
  while (true) {
    pollfd sources[] = {{stop_.get(), POLLIN}, {listener_, POLLIN}};
    poll(sources, std::size(sources), -1);
    if (sources[0].revents != 0) return;
    Fd connection(accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!connection.valid()) {
      absl::SleepFor(absl::Milliseconds(100));  // Out of descriptors, the socket stays readable.
      continue;
    }
    const std::string party = party_of_(connection.get());
    calls.remove_if(std::mem_fn(&Call::HasEnded));
    const size_t alike = std::ranges::count(calls, party, &Call::party);
    if (alike >= kMostOfOneParty || calls.size() >= kMostOfAll) continue;
    try {
      const auto serve = [this](Fd own) { serve_(own.get(), stop_.get()); };
      calls.push_back({party, std::async(std::launch::async, serve, std::move(connection))});
    } catch (const std::system_error&) {
      continue;  // No thread could be had. The capture matters more than this client.
    }
  }
}

}  // namespace mlbpf
