#include "collector/exec_calls.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "proc/process_dir.h"

namespace mlbpf {
namespace {

std::string ReadPathAt(pid_t task, uint64_t address) {
  char path[PATH_MAX] = {};
  const Fd memory(open(ProcessDir(task).Path("mem").c_str(), O_RDONLY | O_CLOEXEC));
  return pread(memory.get(), path, sizeof path - 1, static_cast<off_t>(address)) > 0 ? path : "";
}

}  // namespace

std::string PrivilegedProgramAt(pid_t task, uint64_t address) {
  std::string path = ReadPathAt(task, address);
  const std::string file = ProcessDir(task).Path(path.starts_with('/') ? "root" : "cwd/") + path;
  struct stat status {};
  if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const bool raises = (status.st_mode & (S_ISUID | S_ISGID)) != 0 ||
                      getxattr(file.c_str(), "security.capability", nullptr, 0) > 0;
  return raises ? path : "";
}

std::string ExecutedPath(pid_t pid) {
  const std::string vector = ProcessDir(pid).Read("auxv").value_or("");
  uintptr_t entry[2];
  for (size_t at = 0; at + sizeof entry <= vector.size(); at += sizeof entry) {
    std::memcpy(entry, &vector[at], sizeof entry);
    if (entry[0] == AT_EXECFN) return ReadPathAt(pid, entry[1]);
  }
  // The entries of a 32-bit program are narrower.
  return ProcessDir(pid).ReadLink("exe").value_or("");
}

std::vector<std::string> ArgumentsOf(pid_t pid) {
  std::vector<std::string> words =
      absl::StrSplit(ProcessDir(pid).Read("cmdline").value_or(""), absl::ByChar('\0'));
  if (!words.empty() && words.back().empty()) words.pop_back();
  return words;
}

}  // namespace mlbpf
