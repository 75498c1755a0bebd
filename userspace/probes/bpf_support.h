// Small owners and helpers around libbpf.
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace mlbpf {

template <typename T>
using Skeleton = std::unique_ptr<T, void (*)(T*)>;

// Silences libbpf, unless the variable MLBPF_DEBUG is set.
void QuietLibbpf();

// Says what is missing where `error` tells: a privilege, or a part of the kernel.
absl::Status KernelError(std::string_view what, int error);

// Whether the kernel describes its types (BTF), and the programs that read them know this
// processor.
bool HasKernelTypes();

// The inode and device that name this process's PID namespace to BPF.
struct PidNamespace {
  uint64_t device = 0;
  uint64_t inode = 0;
  bool is_first = false;  // Its numbers are the kernel's own.
};
absl::StatusOr<PidNamespace> OwnPidNamespace();

// libbpf wants the padding of its options to be zero too.
template <typename T>
T OptionsOf() {
  T options;
  std::memset(&options, 0, sizeof options);
  options.sz = sizeof options;
  return options;
}

// A field that BPF programs use while we do.
template <typename T>
std::atomic_ref<T> Shared(T& field) {
  return std::atomic_ref<T>(field);
}

template <typename T>
class MappedArray {
 public:
  MappedArray() = default;
  MappedArray(const MappedArray&) = delete;
  MappedArray& operator=(const MappedArray&) = delete;
  ~MappedArray() {
    if (data_ != nullptr) munmap(data_, size_ * sizeof(T));
  }

  absl::Status Map(const bpf_map* map) {
    return Map(bpf_map__fd(map), bpf_map__max_entries(map), PROT_READ | PROT_WRITE);
  }

  absl::Status Map(int map, size_t size, int protection) {
    size_ = size;
    void* data = mmap(nullptr, size_ * sizeof(T), protection, MAP_SHARED, map, 0);
    if (data == MAP_FAILED) return ErrnoError("cannot map a BPF array");
    data_ = static_cast<T*>(data);
    return absl::OkStatus();
  }

  T& operator[](size_t index) const { return data_[index]; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

// In batches, because key-by-key iteration starts over whenever the current key is deleted.
template <typename Key, typename Value, typename Visit>
absl::Status ForEachEntry(int map, Visit visit) {
  constexpr uint32_t kBatch = 2048;
  std::vector<Key> keys(kBatch);
  std::vector<Value> values(kBatch);
  uint64_t position = 0;
  for (bool first = true;; first = false) {
    uint32_t count = kBatch;
    const int error = bpf_map_lookup_batch(map, first ? nullptr : &position, &position, keys.data(),
                                           values.data(), &count, nullptr);
    if (error != 0 && error != -ENOENT) return ErrnoError("cannot read a BPF map", -error);
    for (uint32_t i = 0; i < count; ++i) visit(keys[i], values[i]);
    if (error != 0) return absl::OkStatus();
  }
}

// A key that is already gone is no error.
template <typename Key>
void DeleteKeys(int map, const std::vector<Key>& keys) {
  for (size_t done = 0; done < keys.size(); ++done) {
    auto count = static_cast<uint32_t>(keys.size() - done);
    if (bpf_map_delete_batch(map, &keys[done], &count, nullptr) != -ENOENT) return;
    done += count;
  }
}

}  // namespace mlbpf
