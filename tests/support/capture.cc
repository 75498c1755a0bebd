#include "tests/support/capture.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

namespace mlbpf::test {
namespace {

Report ReadReport(const Outcome& outcome, const std::string& path) {
  Json json = Json::parse(ReadFile(path).value_or(""), nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) throw std::runtime_error("mlbpf wrote no report:\n" + outcome.err);
  return {outcome, std::move(json)};
}

}  // namespace

const Json& Report::process() const { return json.at("processes").at(0); }

const Json& Report::process(const std::string& command) const {
  const Json& processes = json.at("processes");
  for (auto process = processes.rbegin(); process != processes.rend(); ++process) {
    if (process->at("command") == command) return *process;
  }
  throw std::runtime_error("no process is named " + command + ":\n" + out + err);
}

Report Trace(const Command& options, const Command& command) {
  const TempDir scratch;
  const std::string path = scratch / "report.json";
  return ReadReport(
      Execute(Command{Mlbpf(), "run", "--json", path} + options + Command{"--"} + command), path);
}

Attachment::Attachment(const Command& arguments)
    : mlbpf_(Command{Mlbpf(), "attach", "--json", scratch_ / "report.json"} + arguments) {
  mlbpf_.AwaitOutput("Tracing");
}

Command ServiceIn(const TempDir& directory) {
  if (getpid() != 1) throw std::runtime_error("--all-pids needs a PID namespace of its own");
  OpenFile(directory / "mlbpf.toml", O_WRONLY | O_CREAT).value();
  return {Mlbpf(),    "--all-pids",
          "--config", directory / "mlbpf.toml",
          "--socket", directory / "mlbpf.sock",
          "-o",       directory / "history.mlbpf"};
}

Command ExcludeThisProgram() {
  std::string name = ReadFile("/proc/self/comm").value();
  name.pop_back();  // The newline.
  return {"--exclude", "name:" + name};
}

Attachment::Attachment(AllPids, const Command& options)
    : mlbpf_(ServiceIn(scratch_) + Command{"--json", scratch_ / "report.json"} + options),
      is_service_(true) {
  mlbpf_.AwaitOutput("Watching every process");
}

Outcome Attachment::Ask(const Command& arguments) const {
  return Execute(Command{Mlbpf()} + arguments + Command{"--connect", socket()});
}

void Attachment::CatchUp() {
  if (is_service_) {
    const Outcome snapshot = Ask({"snapshot"});
    if (snapshot.status != 0) throw std::runtime_error(snapshot.err + mlbpf_.err());
    return;
  }
  const size_t before = mlbpf_.out().size();
  mlbpf_.Signal(SIGUSR1);
  Await("a snapshot", [&] { return mlbpf_.out().size() > before; });
}

Attachment::Attachment(const Child& target, const Command& options)
    : Attachment(Command{std::to_string(target.pid())} + options) {}

Report Attachment::Stop() {
  mlbpf_.Signal(SIGINT);
  return Wait();
}

Report Attachment::Wait() { return ReadReport(mlbpf_.Wait(), scratch_ / "report.json"); }

std::vector<std::string> Functions(const Json& stack) {
  std::vector<std::string> names;
  for (const Json& frame : stack) {
    names.push_back(frame.at("function").is_null() ? "?" : frame.at("function").get<std::string>());
  }
  return names;
}

std::vector<Json> SitesIn(const Json& process, const std::string& function,
                          const std::string& heap) {
  const auto matches = [&](const std::string& name) {
    return name == function || name.starts_with(function + "(");
  };
  std::vector<Json> sites;
  for (const Json& site : process.at("sites")) {
    if (site.at("heap") == heap && std::ranges::any_of(Functions(site.at("stack")), matches)) {
      sites.push_back(site);
    }
  }
  return sites;
}

Json SiteIn(const Json& process, const std::string& function, const std::string& heap) {
  const std::vector<Json> sites = SitesIn(process, function, heap);
  if (sites.size() != 1) {
    std::string all;
    for (const Json& site : process.at("sites")) {
      all += "\n" + site.at("heap").dump() + " " + Json(Functions(site.at("stack"))).dump();
    }
    throw std::runtime_error(std::to_string(sites.size()) + " sites are in " + function + all);
  }
  return sites[0];
}

}  // namespace mlbpf::test
