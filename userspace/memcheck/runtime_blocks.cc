#include "memcheck/runtime_blocks.h"

#include <algorithm>
#include <string_view>

#include "analysis/frame_roles.h"

namespace mlbpf {
namespace {

// The starts of names, without leading underscores. The public ones serve where glibc is stripped.
constexpr std::string_view kKeepers[] = {"IO_file_doallocate",
                                         "IO_wfile_doallocate",
                                         "setlocale",
                                         "nl_",
                                         "bindtextdomain",
                                         "bind_textdomain_codeset",
                                         "textdomain",
                                         "dcigettext",
                                         "dcgettext",
                                         "dcngettext",
                                         "gconv_",
                                         "wcsmbs_load_conv",
                                         "tz",
                                         "localtime",
                                         "gmtime",
                                         "mktime",
                                         "ctime",
                                         "strftime",
                                         "nss_",
                                         "getpw",
                                         "getgr",
                                         "getsp",
                                         "gethostby",
                                         "getservby",
                                         "getprotoby",
                                         "initgroups",
                                         "res_",
                                         "resolv_",
                                         "check_pf",
                                         "gaiconf_init",
                                         "add_to_environ",
                                         "setenv",
                                         "putenv",
                                         "strerror",
                                         "strsignal",
                                         "getmntent",
                                         "ttyname",
                                         "dlerror",
                                         "dl_allocate_tls",
                                         "tls_get_addr",
                                         "libc_dlopen_mode",
                                         "libc_unwind_link_get"};

bool IsOfFile(const Frame& frame, std::string_view name) {
  if (!frame.module) return false;
  const std::string_view path = frame.module->path;
  return path.substr(path.rfind('/') + 1).starts_with(name);
}

bool IsOfLoader(const Frame& frame) { return IsOfFile(frame, "ld-"); }

}  // namespace

bool IsKeptByLibc(const Stack& stack) {
  for (const Call& call : CallsOf(stack)) {
    const Frame& frame = *call.frame;
    if (!IsOfLoader(frame) && !IsOfFile(frame, "libc.so") && !IsOfFile(frame, "libc-2.") &&
        !IsOfFile(frame, "libnss_")) {
      break;
    }
    std::string_view name = call.location->function;
    for (const std::string_view prefix : {"__GI_", "_", "_"})
      name.remove_prefix(name.starts_with(prefix) ? prefix.size() : 0);
    if (std::ranges::any_of(kKeepers, [&](auto keeper) { return name.starts_with(keeper); }))
      return true;
  }
  return false;
}

bool IsKeptByLibstdcxx(const Stack& stack) {
  const auto caller = std::ranges::find_if(
      stack.frames, [](const auto& frame) { return !IsOfFile(*frame, "libstdc++"); });
  return caller != stack.frames.begin() && caller != stack.frames.end() && IsOfLoader(**caller);
}

}  // namespace mlbpf
