// Snapshots in the formats of other tools. Each export covers one heap, since the weights of two do
// not add up.
#pragma once

#include <string>

#include "model/snapshot.h"

namespace mlbpf {

enum class Weight { kLive, kLost, kAllocated };

struct ExportOptions {
  std::string heap = kMallocHeap;
  Weight weight = Weight::kLive;  // pprof holds all three, and shows this one first.
};

// What a site counts for in an export. Nothing, if it is of another heap.
Amount WeightOf(const Site& site, const std::string& heap, Weight weight);

// A gzipped profile.proto, with the sample types of Go's heap profile and the process as labels.
std::string RenderPprof(const Snapshot& snapshot, const ExportOptions& options);

// "billing;main;close_month 4096" for each distinct stack, as flame graph tools read it.
std::string RenderFolded(const Snapshot& snapshot, const ExportOptions& options);

// A massif.out file from a series of snapshots, each with its whole tree.
class MassifWriter {
 public:
  explicit MassifWriter(ExportOptions options) : options_(std::move(options)) {}

  // From the oldest.
  void Add(const Snapshot& snapshot);
  std::string Render() const;

 private:
  struct Entry {
    absl::Time time;
    int64_t bytes = 0;
    std::string tree;
  };

  ExportOptions options_;
  std::string commands_;
  std::vector<Entry> entries_;
};

}  // namespace mlbpf
