// Opens the executables and libraries whose paths a target has chosen.
#pragma once

#include <string>

#include "base/fd.h"
#include "base/status.h"

namespace mlbpf {

// `path_only` was opened with O_PATH. The result is kNotFound for anything but a regular ELF file.
absl::StatusOr<Fd> OpenElf(const absl::StatusOr<Fd>& path_only);

// The path, and every link on its way, stays within the directory `root`.
absl::StatusOr<Fd> OpenElfUnder(const Fd& root, const std::string& path);
// The same for a regular file of any kind, which must not be a link itself.
absl::StatusOr<Fd> OpenRegularUnder(const Fd& root, const std::string& path);

}  // namespace mlbpf
