#include "collector/launch_options.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/name_services.h"

namespace mlbpf {
namespace {

std::optional<Account> LookUpUser(const std::string& user) {
  std::vector<char> buffer(1 << 16);
  passwd entry{};
  passwd* found = nullptr;
  getpwnam_r(user.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (uid_t id = 0; found == nullptr && absl::SimpleAtoi(user, &id))
    getpwuid_r(id, &entry, buffer.data(), buffer.size(), &found);
  if (found != nullptr)
    return Account{entry.pw_name, entry.pw_uid, entry.pw_gid, {}, entry.pw_dir, entry.pw_shell};
  const std::vector<std::string> fields =
      absl::StrSplit(AskGetent("passwd", user), absl::ByAnyChar(":\n"));
  Account account;
  if (fields.size() < 7 || !absl::SimpleAtoi(fields[2], &account.user) ||
      !absl::SimpleAtoi(fields[3], &account.group)) {
    return std::nullopt;
  }
  std::tie(account.name, account.home, account.shell) = std::tie(fields[0], fields[5], fields[6]);
  return account;
}

std::vector<gid_t> GroupsOf(const Account& account) {
  std::vector<gid_t> groups(1);
  int count = 1;
  while (getgrouplist(account.name.c_str(), account.group, groups.data(), &count) < 0)
    groups.resize(count);
  groups.resize(count);
  // The user's name comes first.
  const std::vector<std::string> words = absl::StrSplit(AskGetent("initgroups", account.name),
                                                        absl::ByAnyChar(" \n"), absl::SkipEmpty());
  for (size_t i = 1; i < words.size(); ++i) {
    if (gid_t id = 0; absl::SimpleAtoi(words[i], &id) && std::ranges::count(groups, id) == 0)
      groups.push_back(id);
  }
  return groups;
}

}  // namespace

absl::StatusOr<Account> FindAccount(const std::string& user) {
  std::optional<Account> account = user.empty() ? std::nullopt : LookUpUser(user);
  if (!account) return absl::InvalidArgumentError("there is no user '" + user + "'");
  if (geteuid() != 0 && geteuid() != account->user) {
    return WithHint(absl::InvalidArgumentError("only root can run a command as " + account->name),
                    "Run mlbpf as root, for example with sudo");
  }
  account->groups = GroupsOf(*account);
  return *std::move(account);
}

}  // namespace mlbpf
