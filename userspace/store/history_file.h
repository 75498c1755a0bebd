// Opens a history's database. A file that is not a history, is cut short or has a newer format is
// refused before anything could change it.
#pragma once

#include <string>

#include "base/fd.h"
#include "store/database.h"

namespace mlbpf {

inline constexpr int kHistoryFormat = 1;
// Of the side files that SQLite keeps beside a history while a trace writes it.
inline constexpr const char* kLogSuffixes[] = {"-wal", "-shm"};

absl::StatusOr<Database> OpenHistoryToRead(const std::string& path);
// The file must exist. An empty one becomes a history.
absl::StatusOr<Database> OpenHistoryToWrite(const std::string& path);
// Sets the header of a file that holds all of its history to say that it has no write-ahead log.
absl::Status MarkAsWithoutLog(const Fd& file);

// A new, empty history in memory, and the bytes of one opened again.
absl::StatusOr<Database> MakeHistoryInMemory();
absl::StatusOr<Database> OpenHistoryImage(std::string_view image);

}  // namespace mlbpf
