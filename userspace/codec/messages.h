// Turns snapshots into the messages of schema.h and back. Stacks, frames and modules are rows of
// their own, each stored once, wherever the caller keeps rows.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "model/snapshot.h"

namespace mlbpf {

// The table that holds a shared type.
inline constexpr char kStacksTable[] = "stacks";
inline constexpr char kFramesTable[] = "frames";
inline constexpr char kModulesTable[] = "modules";
constexpr const char* TableFor(const Stack*) { return kStacksTable; }
constexpr const char* TableFor(const Frame*) { return kFramesTable; }
constexpr const char* TableFor(const Module*) { return kModulesTable; }

using StoreRow = std::function<absl::StatusOr<int64_t>(const char* table, std::string_view body)>;
using FetchRow = std::function<absl::StatusOr<std::string>(const char* table, int64_t id)>;

// The row of each shared object. Holding the object keeps its address from being reused.
using RowIds = absl::flat_hash_map<std::shared_ptr<const void>, int64_t>;

struct EncodedSnapshot {
  std::string body;
  std::vector<uint64_t> stack_ids;  // Ascending.
  RowIds rows;                      // To pass to the next call, once this one is committed.
};

absl::StatusOr<EncodedSnapshot> EncodeSnapshot(const StoreRow& store, const Snapshot& snapshot,
                                               const RowIds& known);

// What a reader has decoded so far, so that its snapshots share their stacks.
using DecodedRows = absl::flat_hash_map<std::pair<const char*, int64_t>, std::shared_ptr<void>>;

absl::Status DecodeSnapshot(const FetchRow& fetch, std::string_view body, DecodedRows& rows,
                            Snapshot& snapshot);

// Refuses a decoded snapshot that breaks what the model promises, and reports rely on.
absl::Status CheckConsistency(const Snapshot& snapshot);

// The frames of a stack's row, or the module of a frame's.
absl::StatusOr<std::vector<int64_t>> RowsNamedIn(std::string_view row);

}  // namespace mlbpf
