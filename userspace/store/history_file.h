// Opens a history's database. A file that is not a history, is cut short or has a newer format is
// refused before anything could change it.
#pragma once

#include <string>

#include "store/database.h"

namespace mlbpf {

inline constexpr int kHistoryFormat = 1;

absl::StatusOr<Database> OpenHistoryToRead(const std::string& path);
// The file must exist. An empty one becomes a history.
absl::StatusOr<Database> OpenHistoryToWrite(const std::string& path);

// A new, empty history in memory, and the bytes of one opened again.
absl::StatusOr<Database> MakeHistoryInMemory();
absl::StatusOr<Database> OpenHistoryImage(std::string_view image);

}  // namespace mlbpf
