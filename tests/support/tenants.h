// service/tenant under a service, for tests of that service's clients.
#pragma once

#include <sys/stat.h>

#include <stdexcept>
#include <string>

#include "absl/strings/str_replace.h"
#include "tests/support/capture.h"

namespace mlbpf::test {

// So that a service probes only the processes that it is given.
inline const Command kOnlyWhatIsAdded = {"--include", "name:nothing", "--interval", "1h"};

class Tenant : public Child {
 public:
  // Every call of it is traced once this returns.
  Tenant(Attachment& service, const std::string& name,
         const std::string& program = Program("service/tenant"))
      : Child({program, name}) {
    AwaitStep();
    const Outcome added = service.Ask({"ctl", "add", std::to_string(pid())});
    if (added.status != 0) throw std::runtime_error(added.err);
    service.CatchUp();
  }

  // Each letter is one order.
  void Do(const std::string& orders) {
    for (const char order : orders) {
      Send({order, '\n'});
      AwaitStep();
    }
  }
};

inline constexpr char kHostileCommand[] = "<b>\"\\\n\x1b[2J\xff";
// A copy of the program, where lose_order and tenant.c have names of that kind too.
inline std::string HostileTenantIn(const TempDir& directory) {
  const std::string path = directory / "hostile";
  const std::string bytes =
      absl::StrReplaceAll(ReadFile(Program("service/tenant")).value(),
                          {{"lose_order", "<i>\"\n\x1b[H\xff!"}, {"tenant.c", "<\"\n\033c\xfe.c"}});
  if (!WriteFile(path, bytes).ok() || chmod(path.c_str(), 0755) != 0) {
    throw std::runtime_error("cannot write " + path);
  }
  return path;
}

}  // namespace mlbpf::test
