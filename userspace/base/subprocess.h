// Runs a helper program, such as getent, and takes what it prints.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/status.h"

namespace mlbpf {

// Gives the standard output once that is closed. `program` is searched in PATH, and the error is
// kNotFound if it is not there. `may_go_on` is asked many times a second; when it gives false, the
// program is killed and the error is kDeadlineExceeded. There is no exit status, because `run`
// reaps every child.
absl::StatusOr<std::string> OutputOf(const std::string& program, std::vector<std::string> arguments,
                                     absl::FunctionRef<bool(pid_t)> may_go_on);

}  // namespace mlbpf
