// Gives each connection of a listening socket a thread, so that a slow client delays nobody else.
#pragma once

#include <functional>
#include <string>
#include <thread>

#include "base/fd.h"

namespace mlbpf {

class Acceptor {
 public:
  // Further connections are hung up on. The first limit keeps one party from crowding out another.
  static constexpr size_t kMostOfOneParty = 64;
  static constexpr size_t kMostOfAll = 256;

  using PartyOf = std::function<std::string(int connection)>;
  // It must return soon after `stop_fd` becomes readable.
  using Serve = std::function<void(int connection, int stop_fd)>;

  // `listener` does not block, and outlives this.
  Acceptor(int listener, PartyOf party_of, Serve serve);
  // Returns once no call of `serve` is left.
  ~Acceptor();

 private:
  void Accept() const;

  const int listener_;
  const PartyOf party_of_;
  const Serve serve_;
  const Fd stop_;
  std::thread thread_;
};

}  // namespace mlbpf
