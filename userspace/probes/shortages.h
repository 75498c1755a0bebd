// What mlbpf has run out of lately: descriptors, memory, or room in one of its tables.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"

namespace mlbpf {

class Shortages {
 public:
  // True if `status` tells of one. Any other status is ignored.
  bool Note(const absl::Status& status);
  // The causes of those that were noted in the last few seconds.
  std::vector<std::string> Current() const;

 private:
  std::map<std::string, absl::Duration> last_noted_;
};

// Fails unless enough descriptors are free to save a snapshot and answer clients.
absl::Status CheckSpareDescriptors();

}  // namespace mlbpf
