#include "outputs/source_lines.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/fd.h"
#include "symbolizer/names/debug_search.h"

namespace mlbpf {
namespace {

constexpr size_t kLargestSourceFile = 32 << 20;
constexpr auto kSourceTimeout = std::chrono::seconds(2);

uint32_t IdOfReader(const char* variable) {
  constexpr uint32_t kNobody = 65534;
  const char* text = std::getenv(variable);
  uint32_t id = 0;
  return text != nullptr && absl::SimpleAtoi(text, &id) && id != 0 && id != UINT32_MAX ? id
                                                                                       : kNobody;
}

// Unlike libc's functions, the system calls change only the calling thread.
bool DropPrivilegesOfThread() {
  const uid_t user = IdOfReader("SUDO_UID");
  const gid_t group = IdOfReader("SUDO_GID");
  if (geteuid() == 0 && (syscall(SYS_setgroups, 0, nullptr) != 0 ||
                         syscall(SYS_setresgid, group, group, group) != 0 ||
                         syscall(SYS_setresuid, user, user, user) != 0)) {
    return false;
  }
  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  return syscall(SYS_capset, &header, none) == 0;
}

std::string ReadSourceLine(const Location& location, const std::string& module) {
  if (!DropPrivilegesOfThread()) return "";
  const Fd file = OpenDebugFile({-1, location.file}).value_or(Fd());
  const std::string text = ReadAll(file.get(), kLargestSourceFile).value_or("");
  const std::vector<absl::string_view> lines =
      absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n');
  if (location.line > lines.size()) return "";
  const std::string code =
      absl::StrReplaceAll(absl::StripAsciiWhitespace(lines[location.line - 1]), {{"\t", " "}});
  struct stat source {};
  struct stat program {};
  const bool is_newer = fstat(file.get(), &source) == 0 && stat(module.c_str(), &program) == 0 &&
                        source.st_mtime > program.st_mtime;
  return is_newer && !code.empty() ? code + "   (the file is newer than the program)" : code;
}

}  // namespace

std::string SourceLines::operator()(const Frame& frame, const Location& location) {
  // A relative path was relative to some directory of the build, and would lead to another file.
  if (has_hung_ || !location.file.starts_with('/')) return "";
  const auto [entry, is_new] = known_.try_emplace({location.file, location.line});
  if (!is_new) return entry->second;
  std::packaged_task<std::string()> task(
      [location, module = frame.module ? frame.module->path : ""] {
        return ReadSourceLine(location, module);
      });
  std::future<std::string> line = task.get_future();
  // The path may lead to a file server that never answers.
  std::thread(std::move(task)).detach();
  has_hung_ = line.wait_for(kSourceTimeout) != std::future_status::ready;
  if (!has_hung_) entry->second = line.get();
  return entry->second;
}

}  // namespace mlbpf
