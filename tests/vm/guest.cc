#include "tests/vm/guest.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace mlbpf::test {
namespace {

std::string ReadAt(const std::string& path, uint64_t offset, size_t size) {
  std::string bytes(size, 0);
  if (pread(OpenFile(path, O_RDONLY).value().get(), bytes.data(), size, offset) <= 0) {
    throw std::runtime_error("cannot read " + path);
  }
  return bytes;
}

Command OnSignal(const std::string& name) { return {Program("guest/on_signal"), "/run/" + name}; }

}  // namespace

void InGuest::SetUp() {
  ASSERT_TRUE(std::filesystem::exists("/etc/mlbpf-guest")) << "Run this through guest.sh.";
}

void InGuest::TearDown() {
  if (!HasFailure() || !std::filesystem::exists("/etc/mlbpf-guest")) return;
  std::cout << Execute(HasSystemd() ? Command{"journalctl", "-b", "-n", "60", "-u", "mlbpf"}
                                    : Command{"tail", "-n", "60", "/var/log/messages"})
                   .out;
}

bool OnLinux61() { return ReadFile("/proc/sys/kernel/osrelease")->starts_with("6.1."); }

bool HasSystemd() { return std::filesystem::exists("/run/systemd/system"); }

void Write(const std::string& path, const std::string& text) {
  const absl::Status status = WriteFile(path, text);
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

void AwaitSlowly(const std::string& what, const std::function<bool()>& condition) {
  Await(what, [&] {
    if (condition()) return true;
    usleep(300'000);
    return false;
  });
}

std::string LeakingLineInImage() {
  return absl::StrCat("forget_order (forgetful.c:", LineOf("guest/forgetful.c", "order"), ")");
}

void UseInstalledProgram() {
  std::filesystem::remove(Mlbpf());
  std::filesystem::create_symlink("/usr/bin/mlbpf", Mlbpf());
}

Report AskService(const Command& arguments) {
  const Outcome outcome = Execute(Command{Mlbpf()} + arguments + Command{"--json", "-"});
  if (outcome.out.empty()) throw std::runtime_error(arguments[0] + " failed: " + outcome.err);
  return {outcome, Json::parse(outcome.out)};
}

const Json& ProcessIn(const Report& report, pid_t pid) {
  const Json& processes = report.json.at("processes");
  for (auto process = processes.rbegin(); process != processes.rend(); ++process) {
    if (process->at("pid") == pid) return *process;
  }
  throw std::runtime_error(absl::StrCat("the report has no pid ", pid));
}

bool HasBreakpoints(pid_t pid) {
  const std::string folder = absl::StrCat("/proc/", pid);
  const std::string maps = ReadFile(folder + "/maps").value();
  for (const absl::string_view line : absl::StrSplit(maps, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (fields.size() != 6 || fields[1] != "r-xp" || fields[5][0] != '/') continue;
    size_t dash = 0;
    const uint64_t start = std::stoull(fields[0], &dash, 16);
    const uint64_t size = std::stoull(fields[0].substr(dash + 1), nullptr, 16) - start;
    const uint64_t offset = std::stoull(fields[2], nullptr, 16);
    if (ReadAt(folder + "/mem", start, size) != ReadAt(fields[5], offset, size)) return true;
  }
  return false;
}

int CountBpfPrograms() {
  constexpr size_t kSize = offsetof(bpf_attr, open_flags);
  int count = 0;
  for (bpf_attr next = {}; syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &next, kSize) == 0;) {
    next.start_id = std::exchange(next.next_id, 0);
    const Fd program(syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &next, kSize));
    const std::string info =
        ReadFile(absl::StrCat("/proc/self/fdinfo/", program.get())).value_or("");
    for (const int type :
         {BPF_PROG_TYPE_KPROBE, BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_PROG_TYPE_TRACING}) {
      count += info.find(absl::StrCat("prog_type:\t", type, "\n")) != info.npos;
    }
  }
  return count;
}

pid_t MainPid(const std::string& unit) {
  const pid_t pid = std::stoi(RunTool({"systemctl", "show", "--value", "-pMainPID", unit}).at(0));
  if (pid <= 1) throw std::runtime_error(unit + " is not running");
  return pid;
}

Command InCgroup(const std::string& cgroup, const Command& command) {
  const std::string folder = "/sys/fs/cgroup/" + cgroup;
  std::filesystem::create_directories(folder);
  return Command{"sh", "-c", R"(echo $$ >"$0/cgroup.procs" && exec "$@")", folder} + command;
}

Server Server::AsUnit(const std::string& name) {
  const Command command = OnSignal(name);
  Write("/run/systemd/system/" + name + ".service",
        absl::StrCat("[Service]\nExecStart='", command[0], "' ", command[1], "\n"));
  RunTool({"systemctl", "start", name});
  return Server(name, nullptr);
}

Server Server::AsChild(const std::string& name, const std::string& cgroup) {
  return Server(name, std::make_unique<Child>(cgroup.empty() ? OnSignal(name)
                                                             : InCgroup(cgroup, OnSignal(name))));
}

Server::Server(const std::string& name, std::unique_ptr<Child> child)
    : log_(OnSignal(name)[1]), child_(std::move(child)) {
  Await(name + " to start", [&] { return ReadFile(log_).value_or("") == expected_log_; });
  pid_ = child_ ? child_->pid() : MainPid(name);
}

Server::~Server() {
  kill(pid_, SIGTERM);
  unlink(log_.c_str());
}

void Server::Serve() {
  kill(pid_, SIGUSR1);
  expected_log_ += "served\n";
  Await(log_ + " to grow", [&] { return ReadFile(log_).value_or("") == expected_log_; });
}

}  // namespace mlbpf::test
