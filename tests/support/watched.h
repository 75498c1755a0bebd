// A service, and what it says of single processes. It leaves the test itself alone.
#pragma once

#include <unistd.h>

#include <string>

#include "tests/support/capture.h"

namespace mlbpf::test {

class Watched {
 public:
  explicit Watched(const Command& options = {})
      : service_(Attachment::AllPids{}, ExcludeThisProgram() + options) {}

  Attachment& service() { return service_; }

  // From the newest snapshot. Null if it is not listed.
  Json Last(pid_t pid) {
    const Json report = Json::parse(service_.Ask({"report", "--json", "-"}).out);
    for (auto process = report["processes"].rbegin(); process != report["processes"].rend();
         ++process) {
      if ((*process)["pid"] == pid) return *process;
    }
    return nullptr;
  }

  // From a new snapshot.
  Json Now(pid_t pid) {
    service_.CatchUp();
    return Last(pid);
  }

  Json Until(pid_t pid, const std::string& what, const std::function<bool(const Json&)>& holds) {
    Json process;
    Await(what, [&] {
      usleep(200'000);
      return (process = Now(pid)) != nullptr && holds(process);
    });
    return process;
  }

  Json Until(pid_t pid, const std::string& coverage) {
    return Until(pid, "the coverage " + coverage,
                 [&](const Json& process) { return process["coverage"] == coverage; });
  }

  Json UntilReason(pid_t pid, const std::string& part) {
    return Until(pid, "the reason \"" + part + "\"", [&](const Json& process) {
      return process["coverage_reason"].dump().find(part) != std::string::npos;
    });
  }

 private:
  Attachment service_;
};

}  // namespace mlbpf::test
