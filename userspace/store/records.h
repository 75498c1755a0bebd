// The stacks, frames and modules of a history. Everything here runs inside the caller's
// transaction.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "codec/messages.h"
#include "store/database.h"

namespace mlbpf {

StoreRow RowStorer(Database& database);
FetchRow RowFetcher(Database& database);

// Deletes every other stack, and the frames and modules that only those used.
absl::Status KeepOnlyStacks(Database& database, const absl::flat_hash_set<int64_t>& ids);

// Copies those stacks, with their frames and modules, into a history that has none yet.
absl::Status CopyStacks(Database& from, const absl::flat_hash_set<int64_t>& ids, Database& to);

}  // namespace mlbpf
