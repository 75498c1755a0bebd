#include "collector/command_process.h"

#include <grp.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "base/exit_status.h"

namespace mlbpf {
namespace {

struct StartError {
  int error = 0;
  int is_of_account = 0;
};

std::vector<std::string> EnvironmentFor(const std::optional<Account>& account) {
  std::map<std::string, std::string> changes;
  if (account) {
    changes = {{"HOME", account->home},
               {"USER", account->name},
               {"LOGNAME", account->name},
               {"SHELL", account->shell.empty() ? "/bin/sh" : account->shell}};
  }
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    if (!changes.contains(variable.substr(0, variable.find('=')))) variables.push_back(variable);
  }
  for (const auto& [name, value] : changes) variables.push_back(name + "=" + value);
  return variables;
}

std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Anyone but root has that account already.
bool TakeAccount(const Account& account) {
  return geteuid() != 0 || (setgroups(account.groups.size(), account.groups.data()) == 0 &&
                            setgid(account.group) == 0 && setuid(account.user) == 0);
}

[[noreturn]] void FailToStart(int pipe, bool is_of_account) {
  const StartError failure = {errno, is_of_account};
  const bool was_told = write(pipe, &failure, sizeof failure) == sizeof failure;
  _exit(is_of_account ? kExitFailure : was_told && failure.error == ENOENT ? 127 : 126);
}

}  // namespace

absl::StatusOr<CommandProcess> ForkCommand(const OwnProcess& self, const LaunchOptions& options) {
  std::vector<std::string> words = options.command;
  std::vector<std::string> variables = EnvironmentFor(options.account);
  const std::vector<char*> arguments = PointersTo(words);
  const std::vector<char*> environment = PointersTo(variables);

  CommandProcess child;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  const Fd waiting(ends[0]);
  child.go.Reset(ends[1]);
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return ErrnoError("cannot make a pipe");
  child.errors.Reset(ends[0]);
  const Fd error_pipe(ends[1]);

  child.pid = fork();
  if (child.pid < 0) return ErrnoError("cannot fork");
  if (child.pid != 0) return child;
  child.go.Reset();
  char ignored = 0;
  if (read(waiting.get(), &ignored, 1) < 0) _exit(EXIT_FAILURE);
  self.RestoreInChild();
  if (options.account && !TakeAccount(*options.account))
    FailToStart(error_pipe.get(), /*is_of_account=*/true);
  execvpe(arguments[0], arguments.data(), environment.data());
  FailToStart(error_pipe.get(), /*is_of_account=*/false);
}

absl::Status ReadStartError(const Fd& errors, const LaunchOptions& options) {
  StartError failure;
  if (read(errors.get(), &failure, sizeof failure) != sizeof failure) return absl::OkStatus();
  if (failure.is_of_account != 0) {
    return WithHint(ErrnoError("cannot become " + options.account->name, failure.error),
                    "--user needs CAP_SETUID and CAP_SETGID");
  }
  return WithHint(ErrnoError("cannot run " + options.command.front(), failure.error),
                  failure.error == ENOENT ? "Check its spelling, and PATH"
                                          : "Check that it is an executable file");
}

}  // namespace mlbpf
