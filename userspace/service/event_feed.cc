#include "service/event_feed.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/clock.h"
#include "base/json_text.h"
#include "codec/api.h"
#include "http/connection.h"
#include "report/service_status.h"

namespace mlbpf {
namespace {

// The event for the latest snapshot, which all streams share. Only the server's loop uses it.
class StatusEvent {
 public:
  explicit StatusEvent(StatusReader status) : status_(std::move(status)) {}

  // Gives nothing if `sent` names the latest snapshot already.
  std::string After(std::optional<uint64_t>& sent) {
    const ServiceStatus status = status_();
    const uint64_t latest = status.latest ? status.latest->monotonic_ns : 0;
    const std::optional<uint64_t> before = std::exchange(sent, latest);
    if (before == latest) return "";
    // A new client gets the status as it is now.
    if (std::exchange(made_for_, latest) != latest || !before) {
      text_ =
          "event: status\ndata: " + ApiJson::parse(StatusJson(status)).dump(-1, ' ', true) + "\n\n";
    }
    return text_;
  }

 private:
  const StatusReader status_;
  uint64_t made_for_ = 0;
  std::string text_;
};

}  // namespace

void AddEventsRoute(HttpServer& server, const StatusReader& status) {
  const auto open = [event = std::make_shared<StatusEvent>(status)]() -> StreamSource {
    return [event, sent = std::optional<uint64_t>(), last_sent = Uptime()]() mutable {
      std::string text = event->After(sent);
      if (text.empty() && Uptime() - last_sent >= kHeartbeatInterval) text = ": alive\n\n";
      if (!text.empty()) last_sent = Uptime();
      return text;
    };
  };
  server.GetStream(std::string(kApiRoot) + "events", open, kEventsType);
}

}  // namespace mlbpf
