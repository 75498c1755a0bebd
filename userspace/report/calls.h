// The names and places of calls, as every output writes them.
#pragma once

#include <string>

#include "analysis/frame_roles.h"

namespace mlbpf {

// Both are printable. What is unknown becomes the frame's file and offset: "libz.so.1+0x13fd".
std::string FunctionName(const Call& call);
std::string PlaceOf(const Call& call);  // "billing.cc:15"

// Stands in an export for the callers that a cut stack lacks.
inline constexpr char kCutStackName[] = "[stack cut]";

}  // namespace mlbpf
