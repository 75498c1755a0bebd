// How bytes travel over a socket. This class sends them as they are. tls/ has the other one, which
// is passed in so that the agent links no TLS.
#pragma once

#include <event2/bufferevent.h>
#include <event2/event.h>

#include "base/status.h"

namespace mlbpf {

class Transport {
 public:
  virtual ~Transport() = default;

  // The stream closes its socket when it is freed. A server passes -1, and sets the socket later.
  virtual bufferevent* NewStream(event_base* loop, int socket) const {
    return bufferevent_socket_new(loop, socket, BEV_OPT_CLOSE_ON_FREE);
  }
  // If it has one, a client's stream says BEV_EVENT_CONNECTED once the handshake is over.
  virtual bool has_handshake() const { return false; }
  // A client asks this after the handshake, before it sends anything.
  virtual absl::Status CheckPeer(bufferevent*) const { return absl::OkStatus(); }
};

}  // namespace mlbpf
