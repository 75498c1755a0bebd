cmake_minimum_required(VERSION 3.25)
project(mlbpf VERSION 0.1.0 LANGUAGES C CXX)

option(MLBPF_BUILD_PROGRAM "Build mlbpf, and not only mlbpf::testing" ${PROJECT_IS_TOP_LEVEL})
option(MLBPF_BUILD_TESTS "Build the tests and benchmarks" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -g1)
endif()

find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

include(GNUInstallDirs)
include(cmake/targets.cmake)
include(cmake/testing_library.cmake)

if(MLBPF_BUILD_PROGRAM)
  find_package(PkgConfig REQUIRED)
  find_package(SQLite3 REQUIRED)
  find_package(ZLIB REQUIRED)
  pkg_check_modules(capstone REQUIRED IMPORTED_TARGET capstone)
  pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf)

  add_subdirectory(bpf)
  add_subdirectory(userspace)
  add_subdirectory(symbolizer)
  add_subdirectory(examples)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()

if(MLBPF_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
