#include "probes/links.h"

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace mlbpf {
namespace {

constexpr size_t kMaxClosers = 32;

// BPF_LINK_CREATE's attributes for uprobe_multi.
struct MultiLinkAttributes {
  uint32_t program = 0;
  uint32_t target = 0;
  uint32_t attach_type = kUprobeMultiAttachType;
  uint32_t link_flags = 0;
  uint64_t path = 0;
  uint64_t offsets = 0;
  uint64_t semaphore_offsets = 0;
  uint64_t cookies = 0;
  uint32_t count = 0;
  uint32_t at_return = 0;
  uint32_t pid = 0;
  uint32_t padding = 0;
};

long Address(const void* pointer) { return reinterpret_cast<long>(pointer); }

absl::StatusOr<Fd> Owned(long result, std::string_view what) {
  if (result < 0) return ErrnoError(what);
  return Fd(static_cast<int>(result));
}

absl::Status LinkMulti(const LinkRequest& request, const std::string& path, bool at_return,
                       const SystemCallFunction& call, std::vector<Fd>& links) {
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
  for (const LinkRequest::Point& point : request.points) {
    if (point.at_return != at_return) continue;
    offsets.push_back(point.file_offset);
    cookies.push_back(point.cookie);
  }
  if (offsets.empty()) return absl::OkStatus();
  MultiLinkAttributes attributes;
  attributes.program = at_return ? request.return_program : request.entry_program;
  attributes.path = Address(path.c_str());
  attributes.offsets = Address(offsets.data());
  attributes.cookies = Address(cookies.data());
  attributes.count = offsets.size();
  attributes.at_return = at_return;
  attributes.pid = request.for_everyone ? 0 : request.anchor;
  ASSIGN_OR_RETURN(Fd link,
                   Owned(call(SYS_bpf, {BPF_LINK_CREATE, Address(&attributes), sizeof attributes}),
                         "cannot attach uprobes"));
  links.push_back(std::move(link));
  return absl::OkStatus();
}

absl::Status LinkPerf(const LinkRequest& request, const std::string& path,
                      const SystemCallFunction& call, std::vector<Fd>& links) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile("/sys/bus/event_source/devices/uprobe/type"));
  perf_event_attr event = {.size = sizeof event};
  if (!absl::SimpleAtoi(text, &event.type)) return absl::DataLossError("no type for perf uprobes");
  // An event must name a process or a processor, but its program runs on all processors.
  const long pid = request.for_everyone ? -1 : request.anchor;
  const long cpu = request.for_everyone ? 0 : -1;
  for (const LinkRequest::Point& point : request.points) {
    event.config = point.at_return;
    event.uprobe_path = Address(path.c_str());
    event.probe_offset = point.file_offset;
    ASSIGN_OR_RETURN(
        const Fd perf,
        Owned(call(SYS_perf_event_open, {Address(&event), pid, cpu, -1, PERF_FLAG_FD_CLOEXEC}),
              "cannot make a uprobe"));
    bpf_attr attributes;
    std::memset(&attributes, 0, sizeof attributes);
    attributes.link_create.prog_fd =
        point.at_return ? request.return_program : request.entry_program;
    attributes.link_create.target_fd = perf.get();
    attributes.link_create.attach_type = BPF_PERF_EVENT;
    attributes.link_create.perf_event.bpf_cookie = point.cookie;
    ASSIGN_OR_RETURN(
        Fd link, Owned(call(SYS_bpf, {BPF_LINK_CREATE, Address(&attributes), sizeof attributes}),
                       "cannot attach to a uprobe"));
    links.push_back(std::move(link));
  }
  return absl::OkStatus();
}

}  // namespace

long RealSystemCall(long number, std::array<long, 5> arguments) {
  return syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]);
}

absl::StatusOr<std::vector<Fd>> MakeLinks(const LinkRequest& request,
                                          const SystemCallFunction& call) {
  if (request.anchor < 1 && !request.for_everyone) {
    return absl::InvalidArgumentError(
        absl::StrCat("will not probe pid ", request.anchor, ", which would mean every process"));
  }
  // This path holds also for a file that is deleted, replaced or in a container.
  const std::string path = PathOfFd(request.file_fd);
  std::vector<Fd> links;
  if (request.method == LinkMethod::kPerf) {
    RETURN_IF_ERROR(LinkPerf(request, path, call, links));
  } else {
    RETURN_IF_ERROR(LinkMulti(request, path, /*at_return=*/true, call, links));
    RETURN_IF_ERROR(LinkMulti(request, path, /*at_return=*/false, call, links));
  }
  return links;
}

LinkCloser::~LinkCloser() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void LinkCloser::Close(std::vector<Fd> links, std::shared_ptr<void> held) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back({std::move(links), std::move(held)});
  if (jobs_.size() > idle_ && workers_.size() < kMaxClosers)
    workers_.emplace_back([this] { Work(); });
  wake_.notify_one();
}

void LinkCloser::Wait() {
  std::unique_lock lock(mutex_);
  done_.wait(lock, [this] { return jobs_.empty() && idle_ == workers_.size(); });
}

void LinkCloser::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    done_.notify_all();
    wake_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    --idle_;
    if (jobs_.empty()) return;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    while (!job.links.empty()) job.links.pop_back();
    job.held.reset();
    lock.lock();
  }
}

}  // namespace mlbpf
