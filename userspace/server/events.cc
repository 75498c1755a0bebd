#include "server/events.h"

#include "absl/time/clock.h"
#include "api/json_text.h"
#include "api/protocol.h"
#include "server/http_server.h"

namespace mlbpf {
namespace {

// Each stream looks for itself, so that the capture does nothing for any client.
constexpr absl::Duration kLookEvery = absl::Milliseconds(100);

// Each call sends one event or one sign of life.
class EventSender {
 public:
  explicit EventSender(ApiBackend& backend) : backend_(backend) {}

  bool operator()(size_t, httplib::DataSink& sink) {
    for (absl::Duration quiet; quiet < kSignOfLifeEvery; quiet += kLookEvery) {
      if (const std::string event = NextEvent(); !event.empty()) return Send(event, sink);
      if (!sink.is_writable()) {
        sink.done();
        return true;
      }
      absl::SleepFor(kLookEvery);
    }
    return Send(": alive\n\n", sink);
  }

 private:
  static bool Send(const std::string& text, httplib::DataSink& sink) {
    return sink.write(text.data(), text.size());
  }

  // Empty if there is no news.
  std::string NextEvent() {
    const ServiceStatus status = backend_.Status();
    const uint64_t latest = status.latest ? status.latest->monotonic_ns : 0;
    if (std::exchange(told_, latest) == latest) return "";
    const std::string line = ApiJson::parse(StatusJson(status)).dump(-1, ' ', true);
    return "event: status\ndata: " + line + "\n\n";
  }

  ApiBackend& backend_;
  std::optional<uint64_t> told_;
};

}  // namespace

void AddEventsRoute(HttpServer& server, ApiBackend& backend) {
  server.Get(std::string(kApiRoot) + "events",
             [&backend](const httplib::Request&, httplib::Response& response) {
               response.set_chunked_content_provider(kEventsType, EventSender(backend));
             });
}

}  // namespace mlbpf
