#pragma once

namespace mlbpf {

inline constexpr int kExitClean = 0;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitFindings = 23;
inline constexpr int kExitFailure = 125;

}  // namespace mlbpf
