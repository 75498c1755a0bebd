// Hands jobs from the threads that serve clients to the one thread that may use the session.
//
//   absl::Status status = mailbox.Call([&] { return watch.Add(pid); });  // A client's thread.
//   for (Mailbox::Letter& letter : mailbox.Take()) letter();             // The capture's thread.
#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "base/fd.h"

namespace mlbpf {

class Mailbox {
 public:
  using Letter = std::packaged_task<absl::Status()>;

  Mailbox();

  // Waits until the job has run. It fails without running once the mailbox is closed.
  absl::Status Call(std::function<absl::Status()> job);

  // Readable while letters are waiting.
  int fd() const { return bell_.get(); }
  // Makes no system call unless there are some.
  std::vector<Letter> Take();
  void Close();

 private:
  const Fd bell_;
  std::mutex mutex_;
  std::vector<Letter> letters_;
  bool closed_ = false;
};

}  // namespace mlbpf
