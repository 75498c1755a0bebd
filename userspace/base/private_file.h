// Makes the files that hold what mlbpf has learnt. They name other users' paths and addresses, so
// they are private from their first moment, whatever the umask.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace mlbpf {

// Whom a file is for. By default that is the user alone, who under sudo is the calling user.
struct FileAccess {
  bool is_service = false;     // The file stays with the service's user, also under sudo.
  std::optional<gid_t> group;  // Of a service. Its members may read.
};

// Opens `path` with `flags`, and creates it if it is missing. A file that exists keeps its owner
// and mode, and nothing that another user's symbolic link leads to is given to anyone. On failure
// the result is not valid, and errno says why.
Fd CreatePrivately(const std::string& path, int flags, const FileAccess& file_access = {});

// The same with a message. A service also applies ShareWithGroup.
absl::StatusOr<Fd> OpenPrivateFile(const std::string& path, int flags,
                                   const FileAccess& file_access = {});
absl::Status WritePrivateFile(const std::string& path, std::string_view bytes,
                              const FileAccess& file_access = {});

// Makes a service's file 0640 with that group, or 0600 without one. It leaves alone all but a
// regular file of our own user that `path` names directly, so /dev/stdout stays as it is.
absl::Status ShareWithGroup(const std::string& path, std::optional<gid_t> group);

// Whether the way to `path` follows a symbolic link that is not root's, ours or sudo's caller's.
bool FollowsForeignLink(const std::string& path);

}  // namespace mlbpf
