# For the agent and for cross builds, which have only archives.
set(CMAKE_FIND_LIBRARY_SUFFIXES .a)

# Debian's CMake files for Abseil know only its shared libraries.
find_library(ABSL_BASE absl_base REQUIRED)
get_filename_component(folder ${ABSL_BASE} DIRECTORY)
file(GLOB archives ${folder}/libabsl_*.a)
add_library(abseil INTERFACE)
target_link_libraries(abseil INTERFACE -Wl,--start-group ${archives} -Wl,--end-group)

# What the archives of libdw and libbpf need behind them.
foreach(name elf bz2 lzma z)
  find_library(LIB_${name} ${name} REQUIRED)
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " ${LIB_${name}}")
endforeach()
