// Well-known symbols of the loader and the C library, which every ObjectFile is asked for.
#pragma once

namespace mlbpf {

inline constexpr char kLoaderHook[] = "_dl_debug_state";
inline constexpr char kLoaderState[] = "_r_debug";
inline constexpr char kLoaderStatePointer[] = "_dl_debug_addr";
inline constexpr char kLibcStart[] = "__libc_start_main";
// The functions of the C library that map memory for its own use. A static program holds them.
inline constexpr const char* kLibcMappers[] = {"pthread_create", "_nl_load_locale",
                                               "_nl_load_locale_from_archive", "_nl_load_domain",
                                               "__gconv_load_cache"};
// Those in which a thread is likely to be at the exit of its process, and that hold no block.
inline constexpr const char* kLibcEndings[] = {"exit",  "_exit", "quick_exit",
                                               "abort", "raise", "kill"};
inline constexpr const char* kLibcWaits[] = {"sleep",  "usleep",     "nanosleep", "clock_nanosleep",
                                             "pause",  "sigsuspend", "read",      "poll",
                                             "select", "epoll_wait"};

// glibc tells debuggers by this where a thread's descriptor has its state.
inline constexpr char kThreadStateField[] = "_thread_db_pthread_cancelhandling";

}  // namespace mlbpf
