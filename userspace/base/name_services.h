// Looks up users and groups. A static program cannot load glibc's modules for LDAP and the like,
// so it reads the plain files itself and asks getent for the rest.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/status.h"

namespace mlbpf {

bool IsStaticProgram();
// Call it before any lookup. A module of another glibc would crash a static program.
void KeepNameServicesBuiltIn();
// What getent prints. It is empty in a program that is not static, and where getent is missing.
std::string AskGetent(const std::string& database, const std::string& key);

absl::StatusOr<gid_t> FindGroup(const std::string& name);

}  // namespace mlbpf
