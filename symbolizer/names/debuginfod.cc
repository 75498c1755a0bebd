#include "symbolizer/names/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/name_services.h"
#include "base/subprocess.h"
#include "symbolizer/names/debug_search.h"

namespace mlbpf {
namespace {

constexpr char kFetcherName[] = "mlbpf-debuginfod";

// The servers may waste this much in each period. A server that sends a MiB a second wastes none.
constexpr absl::Duration kFetchAllowance = absl::Seconds(5);
constexpr absl::Duration kFetchPeriod = absl::Minutes(10);
constexpr double kBytesWorthASecond = 1 << 20;

absl::Duration TimeEarnedBy(pid_t fetcher) {
  const std::string counters = ReadFile(absl::StrCat("/proc/", fetcher, "/io")).value_or("");
  double written = 0;
  std::sscanf(counters.c_str(), "rchar: %*f wchar: %lf", &written);
  return absl::Seconds(written / kBytesWorthASecond);
}

}  // namespace

bool HasDebuginfodServers() {
  const char* urls = std::getenv(DEBUGINFOD_URLS_ENV_VAR);
  return urls != nullptr && !absl::StripAsciiWhitespace(urls).empty();
}

absl::StatusOr<Fd> FetchDebugFile(const std::string& build_id, const std::atomic<bool>& cancelled) {
  static std::mutex turn;
  static absl::Duration period_end;
  static absl::Duration wasted;
  const std::lock_guard lock(turn);
  const absl::Duration start = Uptime();
  if (start >= period_end) {
    period_end = start + kFetchPeriod;
    wasted = absl::ZeroDuration();
  }
  const absl::Status too_slow = absl::UnavailableError("the debuginfod server is down or too slow");
  if (wasted >= kFetchAllowance) return too_slow;

  // A static program cannot load the client's library, so it runs the client's command.
  const char* program = IsStaticProgram() ? "debuginfod-find" : "/proc/self/exe";
  absl::Duration earned;
  const absl::StatusOr<std::string> path =
      OutputOf(program, {kFetcherName, "debuginfo", build_id}, [&](pid_t fetcher) {
        earned = std::max(earned, TimeEarnedBy(fetcher));
        return !cancelled && wasted + Uptime() - start - earned < kFetchAllowance;
      });
  wasted += std::max(Uptime() - start - earned, absl::ZeroDuration());
  if (absl::IsDeadlineExceeded(path.status())) return too_slow;
  if (!path.ok()) return absl::UnavailableError(path.status().message());
  const std::string answer(absl::StripTrailingAsciiWhitespace(*path));
  if (answer.empty()) return absl::NotFoundError("no debuginfod server has it");
  if (!answer.starts_with('!')) return OpenDebugFile({-1, answer});
  return absl::UnavailableError(answer.substr(1));
}

// It prints what debuginfod-find does, or "!" and a message. The library is loaded only here,
// because it brings thirty others along.
void FetchIfDebuginfodChild(int argc, char** argv) {
  if (argc != 3 || std::string_view(argv[0]) != kFetcherName) return;
  std::string answer = "!DEBUGINFOD_URLS is set, but " DEBUGINFOD_SONAME " is not installed";
  if (void* library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW)) {
    const auto begin =
        reinterpret_cast<decltype(&debuginfod_begin)>(dlsym(library, "debuginfod_begin"));
    const auto find = reinterpret_cast<decltype(&debuginfod_find_debuginfo)>(
        dlsym(library, "debuginfod_find_debuginfo"));
    char* path = nullptr;
    const int file = find(begin(), reinterpret_cast<const unsigned char*>(argv[2]), 0, &path);
    answer = file >= 0 ? path : "";
    if (file < 0 && file != -ENOENT)
      answer = absl::StrCat("!", ErrnoError("cannot ask the debuginfod server", -file).message());
  }
  WriteAll(STDOUT_FILENO, answer).IgnoreError();
  _exit(EXIT_SUCCESS);
}

}  // namespace mlbpf
