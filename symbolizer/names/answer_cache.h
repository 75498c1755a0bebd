// Keeps the ELF reader's answers from one run of mlbpf to the next. It is only ever a short cut:
// whatever goes wrong with it, the answer is worked out again.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace mlbpf {

// $MLBPF_CACHE_DIR, or /var/cache/mlbpf for root, or the user's own cache.
std::string UsualCacheDir();

// Changes whenever the file does. Anyone can give a file another's build id, but not its stamp.
std::string StampOf(int fd);

class AnswerCache {
 public:
  // Makes the directory. It is not used if it is another user's, or others may write to it.
  explicit AnswerCache(const std::string& directory, int64_t capacity = 128 << 20);

  // `question` holds all that the answer depends on. Nothing is kept without a build id.
  std::optional<std::string> Get(const std::string& build_id, const std::string& question) const;
  void Put(const std::string& build_id, const std::string& question, const std::string& answer);

 private:
  std::string PathOf(const std::string& build_id, const std::string& question) const;
  void RemoveOldest();

  const int64_t capacity_;
  const std::string own_stamp_;  // Another mlbpf may answer otherwise.
  Fd directory_;
  int64_t room_ = 0;  // What may be added before the directory is measured again.
};

}  // namespace mlbpf
