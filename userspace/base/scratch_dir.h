// A private directory that goes, with all that it holds, when its owner does.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"

namespace mlbpf {

using ScratchDir = std::shared_ptr<const std::string>;

absl::StatusOr<ScratchDir> MakeScratchDir();

}  // namespace mlbpf
