// Whether 50 clients, of which 20 stall, cost a capture any event or any snapshot.
//
// usage: clients_bench [SECONDS]

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "absl/strings/str_format.h"
#include "tests/bench/verdict.h"
#include "tests/support/listening.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/tenants.h"

namespace mlbpf::test {
namespace {

enum class Manner { kReads, kSilent, kTrickles, kDeaf };

struct Group {
  int count;
  Manner manner;
  const char* path;
};

constexpr Group kCrowd[] = {
    {10, Manner::kReads, "/api/v1/events"},   {5, Manner::kReads, "/api/v1/extract"},
    {5, Manner::kReads, "/api/v1/report"},    {5, Manner::kReads, "/metrics"},
    {5, Manner::kReads, "/debug/pprof/heap"}, {5, Manner::kSilent, ""},
    {5, Manner::kTrickles, "/api/v1/status"}, {5, Manner::kDeaf, "/api/v1/report"},
    {5, Manner::kDeaf, "/api/v1/events"}};

// One connection, until either side ends it. True if an answer was read.
bool Visit(int port, const Group& group, const std::stop_token& stop) {
  const Fd connection = ConnectToLoopback(port);
  const std::string request =
      absl::StrFormat("GET %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n",
                      group.path, Credentials::kToken);
  const bool reads = group.manner == Manner::kReads;
  if (reads || group.manner == Manner::kDeaf) {
    send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL);
  }
  bool answered = false;
  while (!stop.stop_requested()) {
    if (group.manner == Manner::kTrickles) send(connection.get(), "G", 1, MSG_NOSIGNAL);
    pollfd news = {connection.get(), static_cast<short>(reads ? POLLIN : POLLRDHUP)};
    if (poll(&news, 1, 200) == 0) continue;
    char bytes[1 << 16];
    const ssize_t size = reads ? recv(connection.get(), bytes, sizeof bytes, 0) : 0;
    if (size <= 0) break;
    answered |= std::string_view(bytes, size).starts_with("HTTP/1.1 200");
  }
  return answered;
}

struct Figures {
  int64_t made = 0;
  int64_t counted = 0;
  int64_t dropped = 0;
  int64_t snapshots = 0;
  int answers = 0;
};

Figures Measure(int seconds, bool crowded) {
  const Credentials files;
  Attachment service(Attachment::AllPids{},
                     {"--include", "name:nothing", "--interval", "2s", "--listen", "127.0.0.1:0",
                      "--token-file", files.token()});
  Child target({Program("service/wide")});
  target.AwaitStep();
  service.Ask({"ctl", "add", std::to_string(target.pid())});
  service.CatchUp();
  const auto latest = [&] {
    return Json::parse(service.Ask({"status", "--json", "-"}).out)["latest"]["snapshot"].get<int>();
  };
  const int first = latest();
  target.Step();

  const int port = PortOf(UrlOf(service.mlbpf()));
  std::atomic<int> answers = 0;
  std::vector<std::jthread> clients;
  for (const Group& group : kCrowd) {
    for (int i = 0; crowded && i < group.count; ++i) {
      clients.emplace_back([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); usleep(100'000)) answers += Visit(port, group, stop);
      });
    }
  }
  sleep(seconds);
  Figures figures{.snapshots = latest() - first};
  target.Step();
  target.AwaitOutput("allocations");
  for (std::jthread& client : clients) client.request_stop();
  clients.clear();

  const Json process = service.Stop().process("wide");
  sscanf(target.out().c_str(), "step\nallocations %ld", &figures.made);
  figures.counted = process["totals"]["allocs"];
  figures.dropped = process["dropped_events"];
  figures.answers = answers;
  return figures;
}

}  // namespace
}  // namespace mlbpf::test

int main(int argc, char** argv) {
  mlbpf::test::EnterOwnPidNamespace(argv);
  const int seconds = argc > 1 ? std::stoi(argv[1]) : 20;
  printf("A process that allocates at 4,096 sites without pause, for %d s\n", seconds);
  const auto alone = mlbpf::test::Measure(seconds, /*crowded=*/false);
  const auto crowded = mlbpf::test::Measure(seconds, /*crowded=*/true);
  mlbpf::test::Targets targets;
  targets.Check(crowded.answers >= 30,
                absl::StrFormat("50 clients got %d answers", crowded.answers));
  targets.Check(crowded.dropped == 0, absl::StrFormat("%d events dropped", crowded.dropped));
  targets.Check(crowded.made > 0 && crowded.counted == crowded.made,
                absl::StrFormat("%d of %d allocations counted", crowded.counted, crowded.made));
  targets.Check(
      crowded.snapshots >= alone.snapshots - 1,
      absl::StrFormat("%d snapshots, and %d without clients", crowded.snapshots, alone.snapshots));
  return targets.status();
}
