// Turns snapshots into the messages of schema.h and back. Stacks, frames and modules are rows of
// their own, each stored once. Everything here runs inside the caller's transaction.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "model/snapshot.h"
#include "store/database.h"

namespace mlbpf {

// The row of each shared object. Holding the object keeps its address from being reused.
using RowIds = absl::flat_hash_map<std::shared_ptr<const void>, int64_t>;

struct EncodedSnapshot {
  std::string body;
  std::vector<uint64_t> stack_ids;  // Ascending.
  RowIds rows;                      // To pass to the next call, once this one is committed.
};

absl::StatusOr<EncodedSnapshot> EncodeSnapshot(Database& database, const Snapshot& snapshot,
                                               const RowIds& known);

// What a reader has decoded so far, so that its snapshots share their stacks.
using DecodedRows =
    absl::flat_hash_map<std::pair<const char*, int64_t>, std::shared_ptr<const void>>;

absl::Status DecodeSnapshot(Database& database, std::string_view body, DecodedRows& rows,
                            Snapshot& snapshot);

// Deletes every other stack, and the frames and modules that only those used.
absl::Status KeepOnlyStacks(Database& database, const absl::flat_hash_set<int64_t>& ids);

// Copies those stacks, with their frames and modules, into a history that has none yet.
absl::Status CopyStacks(Database& from, const absl::flat_hash_set<int64_t>& ids, Database& to);

// The table that holds a shared type.
inline constexpr char kStacksTable[] = "stacks";
inline constexpr char kFramesTable[] = "frames";
inline constexpr char kModulesTable[] = "modules";
constexpr const char* TableFor(const Stack*) { return kStacksTable; }
constexpr const char* TableFor(const Frame*) { return kFramesTable; }
constexpr const char* TableFor(const Module*) { return kModulesTable; }

int64_t Checksum(std::string_view bytes);

}  // namespace mlbpf
