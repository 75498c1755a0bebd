// The registers of a process's threads, read through BPF while they run. Without the kernel's
// BTF, only those of threads that mlbpf holds can be read.
#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <vector>

#include "base/status.h"
#include "target/register_reader.h"
#include "target/thread_state.h"

struct threads_bpf;

namespace mlbpf {

// Any thread may use it. Calls take turns.
class BpfRegisterReader : public RegisterReader {
 public:
  static absl::StatusOr<std::unique_ptr<BpfRegisterReader>> Create();
  ~BpfRegisterReader() override;

  absl::StatusOr<std::vector<ThreadState>> Read(pid_t pid, pid_t only_thread,
                                                RegisterRefresh refresh) override;

 private:
  BpfRegisterReader();

  std::mutex mutex_;
  std::unique_ptr<threads_bpf, void (*)(threads_bpf*)> skeleton_;
};

}  // namespace mlbpf
