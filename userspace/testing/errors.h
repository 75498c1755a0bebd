// The library's users get exceptions, which every test framework reports.
#pragma once

#include <string>
#include <utility>

#include "base/status.h"
#include "mlbpf/testing.h"

namespace mlbpf::testing {

inline void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw Error(std::string(status.message()));
}

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  ThrowIfError(result.status());
  return *std::move(result);
}

}  // namespace mlbpf::testing
