// What an agent writes to its file and sends to its clients. docs/api.md describes it. Nothing in
// it depends on the byte order or word size of either machine.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "model/snapshot.h"

namespace mlbpf {

inline constexpr std::string_view kCaptureMagic = "mlbpf capture\n";
inline constexpr size_t kLargestCapture = 256 << 20;

// One snapshot, with all its stacks, compressed.
std::string EncodeCaptured(const Snapshot& snapshot, bool final);
// `id` tells one run of an agent from another.
std::string EncodeCapture(uint64_t id, std::span<const std::string_view> records);

struct CapturedSnapshot {
  Snapshot snapshot;
  bool final = false;
  std::vector<std::shared_ptr<Frame>> frames;  // Those of its stacks, to be named.
};

struct CaptureContents {
  uint64_t id = 0;
  std::vector<CapturedSnapshot> snapshots;  // By number.
};

// Refuses all of it if any of it is cut off or damaged.
absl::StatusOr<CaptureContents> DecodeCapture(std::string_view bytes);

// By its first bytes.
bool IsCaptureFile(const std::string& path);
absl::StatusOr<CaptureContents> ReadCaptureFile(const std::string& path);

}  // namespace mlbpf
