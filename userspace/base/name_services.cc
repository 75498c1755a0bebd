#include "base/name_services.h"

#include <grp.h>
#include <nss.h>
#include <sys/auxv.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/subprocess.h"

namespace mlbpf {

// The kernel gives every other program the address of its loader.
bool IsStaticProgram() { return getauxval(AT_BASE) == 0; }

void KeepNameServicesBuiltIn() {
  if (!IsStaticProgram()) return;
  for (const char* database : {"passwd", "group", "initgroups", "services", "protocols"})
    __nss_configure_lookup(database, "files");
  __nss_configure_lookup("hosts", "files dns");
}

std::string AskGetent(const std::string& database, const std::string& key) {
  if (!IsStaticProgram() || key.starts_with('-')) return "";
  const absl::Duration deadline = Uptime() + absl::Seconds(10);
  return OutputOf("getent", {"getent", database, key}, [&](pid_t) { return Uptime() < deadline; })
      .value_or("");
}

absl::StatusOr<gid_t> FindGroup(const std::string& name) {
  // The entry lists all members.
  std::vector<char> buffer(4096);
  group entry{};
  group* found = nullptr;
  while (getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found) == ERANGE) {
    buffer.resize(buffer.size() * 2);
  }
  if (found != nullptr) return entry.gr_gid;
  const std::vector<std::string> fields = absl::StrSplit(AskGetent("group", name), ':');
  if (gid_t id = 0; fields.size() > 2 && fields[0] == name && absl::SimpleAtoi(fields[2], &id))
    return id;
  return absl::InvalidArgumentError("there is no group '" + name + "'");
}

}  // namespace mlbpf
