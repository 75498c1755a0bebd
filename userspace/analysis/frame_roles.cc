#include "analysis/frame_roles.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/short_names.h"
#include "model/runtime.h"

namespace mlbpf {
namespace {

// Functions that only pass a request on to the allocator.
constexpr std::string_view kWrappers[] = {
    "xmalloc",   "xcalloc",    "xrealloc",  "xzalloc", "xstrdup",  "xmemdup",
    "g_malloc",  "g_malloc0",  "g_realloc", "zmalloc", "zcalloc",  "zrealloc",
    "ngx_alloc", "ngx_calloc", "strdup",    "strndup", "__strdup", "__strndup"};
constexpr std::string_view kWrapperPrefixes[] = {"operator new",
                                                 "operator delete",
                                                 "__gnu_cxx::new_allocator<",
                                                 "std::__new_allocator<",
                                                 "std::allocator<",
                                                 "std::allocator_traits<",
                                                 "alloc::alloc::",
                                                 "<alloc::alloc::Global",
                                                 "__rust_alloc",
                                                 "__rust_realloc",
                                                 "__rdl_",
                                                 "__rustc::__r",
                                                 "_cgo_"};

constexpr std::string_view kLibraryFilePrefixes[] = {
    "libc.so", "libc-2.", "libpthread", "libdl.so", "libdl-2.", "ld-linux", "ld-musl",
    "ld-2.",   "ld.so",   "libstdc++",  "libc++",   "libgcc_s", "libstd-"};
// Templates and generics are compiled into the program, but their source is the library's.
constexpr std::string_view kLibrarySources[] = {"/include/c++/", "/rustc/", "/rustc-",
                                                "/rust/deps/", "/lib/rustlib/src/"};
constexpr std::string_view kLibraryNamePrefixes[] = {
    "std::", "__gnu_cxx::", "__cxxabiv1::", "__cxa_", "__libc_", "__GI_", "_IO_", "_dl_", "_nl_"};
// A C++ program may well have namespaces of these names.
constexpr std::string_view kRustLibraries[] = {"std::", "core::", "alloc::", "hashbrown::"};

// Interpreters and virtual machines, with their ways of calling C.
constexpr std::string_view kRuntimeFilePrefixes[] = {
    "python3",   "libpython3", "libffi.so", "_cffi_backend.", "libnode.so",
    "libjvm.so", "libjava.so", "libjli.so", "libnio.so",      "libzip.so"};
constexpr std::string_view kRuntimeFiles[] = {"python", "node", "nodejs"};
constexpr std::string_view kJavaLibraries[] = {"java.", "javax.", "jdk.", "sun.", "com.sun."};
constexpr std::string_view kGoLibraries[] = {
    "archive",  "bufio",    "bytes",   "compress", "container", "context", "crypto",
    "database", "encoding", "errors",  "fmt",      "hash",      "html",    "internal",
    "io",       "log",      "maps",    "math",     "mime",      "net",     "os",
    "path",     "reflect",  "regexp",  "runtime",  "slices",    "sort",    "strconv",
    "strings",  "sync",     "syscall", "text",     "time",      "unicode", "vendor"};
// Where package managers put other people's code.
constexpr std::string_view kPackageFolders[] = {"/site-packages/", "/dist-packages/",
                                                "/node_modules/", "/pkg/mod/"};

bool HasPart(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool IsOfPackage(const Location& location) {
  return std::ranges::any_of(
      kPackageFolders, [&](std::string_view folder) { return HasPart(location.file, folder); });
}

bool IsGo(const Location& location) { return location.file.ends_with(".go"); }

bool StartsWithAny(std::string_view text, std::span<const std::string_view> prefixes) {
  return std::ranges::any_of(prefixes,
                             [&](std::string_view prefix) { return text.starts_with(prefix); });
}

// In <Type as Trait>::function, a type without a path is a built-in or a generic one.
bool IsOfRustLibrary(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of("<&"), name.size()));
  const size_t as = name.find(" as ");
  if (as != name.npos && as < name.find("::")) name.remove_prefix(as + 4);
  return StartsWithAny(name, kRustLibraries);
}

// The code that a virtual machine makes for itself has no source, or in Java no class.
bool IsOfRuntimeLibrary(const std::string& runtime, const Location& location) {
  if (runtime == kJava)
    return !HasPart(location.function, ".") || StartsWithAny(location.function, kJavaLibraries);
  if (runtime == kNode) return location.file.empty() || location.file.starts_with("node:");
  return location.file.starts_with("<frozen ") ||
         (HasPart(location.file, "/python3.") && HasPart(location.file, "/lib") &&
          !IsOfPackage(location));
}

bool IsOfGoLibrary(const Location& location) {
  const std::string_view name = location.function;
  return location.file.ends_with("_cgo_gotypes.go") || location.file.ends_with(".s") ||
         std::ranges::count(kGoLibraries, name.substr(0, name.find_first_of("./"))) != 0;
}

bool IsOfLibrary(const Frame& frame, const Location& location) {
  if (!frame.runtime.empty()) return IsOfRuntimeLibrary(frame.runtime, location);
  if (IsGo(location) || HasPart(location.file, "runtime/asm_")) return IsOfGoLibrary(location);
  if (frame.module) {
    const std::string_view path = frame.module->path;
    const std::string_view file = path.substr(path.rfind('/') + 1);
    if (StartsWithAny(file, kLibraryFilePrefixes) || StartsWithAny(file, kRuntimeFilePrefixes) ||
        std::ranges::count(kRuntimeFiles, file) != 0 || HasPart(path, "/lib-dynload/"))
      return true;
  }
  const std::string& name = location.function;
  const auto is_in = [&](std::string_view folder) {
    return location.file.find(folder) != name.npos;
  };
  if (std::ranges::any_of(kLibrarySources, is_in)) return true;
  if (location.file.ends_with(".rs")) return location.file.starts_with("library/");
  // Only a name from C++ has parameters at its end.
  const bool may_be_rust =
      location.file.empty() && !name.ends_with(')') && !name.ends_with("const");
  return (may_be_rust && IsOfRustLibrary(name)) ||
         StartsWithAny(BareName(name), kLibraryNamePrefixes);
}

void AppendCalls(const Frame& frame, std::vector<Call>& calls) {
  static const Location kUnknown;
  if (frame.locations.empty()) calls.push_back({&frame, &kUnknown});
  for (const Location& location : frame.locations) {
    calls.push_back({&frame, &location, &location != &frame.locations.back()});
  }
}

}  // namespace

FrameRole RoleOf(const Frame& frame, const Location& location) {
  if (std::ranges::count(kWrappers, location.function) > 0 ||
      StartsWithAny(location.function, kWrapperPrefixes))
    return FrameRole::kWrapper;
  return IsOfLibrary(frame, location) ? FrameRole::kLibrary : FrameRole::kOwn;
}

std::vector<Call> CallsOf(const Frame& frame) {
  std::vector<Call> calls;
  AppendCalls(frame, calls);
  return calls;
}

std::vector<Call> CallsOf(const Stack& stack) {
  std::vector<Call> calls;
  for (const auto& frame : stack.frames) AppendCalls(*frame, calls);
  return calls;
}

std::vector<Call> CallsAboveStart(const Stack& stack) {
  std::vector<Call> calls = CallsOf(stack);
  const auto find = [&](std::string_view prefix) {
    return std::ranges::find_if(
        calls, [&](const Call& call) { return call.location->function.starts_with(prefix); });
  };
  const auto main = std::find_if(calls.rbegin(), calls.rend(), [](const Call& call) {
    return call.location->function == "main" ? call.frame->runtime.empty()
                                             : call.location->function == "main.main";
  });
  if (main != calls.rend()) calls.erase(main.base(), calls.end());
  // Where main has no name, the C library's start-up code still tells where it is.
  if (const auto start = find("__libc_start_"); start != calls.begin())
    calls.erase(start, calls.end());
  // Rust's runtime lies between the function that C calls main and the program's own.
  if (auto start = find("std::rt::lang_start"); start != calls.end()) {
    while (start != calls.begin() && start[-1].role() != FrameRole::kOwn) --start;
    if (start != calls.begin()) calls.erase(start, calls.end());
  }
  return calls;
}

bool IsManaged(const Call& call) { return !call.frame->runtime.empty() || IsGo(*call.location); }

size_t HeadlinePosition(std::span<const Call> calls) {
  // A program that is itself installed as a package has only a launcher outside.
  for (const bool takes_packages : {false, true}) {
    const auto call = std::ranges::find_if(calls, [&](const Call& one) {
      return IsManaged(one) && one.role() == FrameRole::kOwn &&
             (takes_packages ||
              !(IsOfPackage(*one.location) || HasPart(one.location->file, "/bin/")));
    });
    if (call != calls.end()) return call - calls.begin();
  }
  for (const FrameRole role : {FrameRole::kOwn, FrameRole::kLibrary}) {
    const auto call = std::ranges::find(calls, role, &Call::role);
    if (call != calls.end()) return call - calls.begin();
  }
  return 0;
}

std::optional<Call> HeadlineOf(const Stack& stack) {
  const std::vector<Call> calls = CallsAboveStart(stack);
  return calls.empty() ? std::nullopt : std::optional(calls[HeadlinePosition(calls)]);
}

}  // namespace mlbpf
