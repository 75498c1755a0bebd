cmake_minimum_required(VERSION 3.25)
project(leak_test LANGUAGES CXX)

option(MENDED "Build the parser without its leak" OFF)
set(MLBPF_SOURCE "" CACHE PATH "Build the library from this clone of mlbpf, if it is not installed")

find_package(GTest REQUIRED)
if(MLBPF_SOURCE)
  include(FetchContent)
  FetchContent_Declare(mlbpf SOURCE_DIR ${MLBPF_SOURCE})
  FetchContent_MakeAvailable(mlbpf)
else()
  find_package(mlbpf REQUIRED)
endif()

add_library(parser parser.cc)
target_compile_options(parser PRIVATE -g $<$<BOOL:${MENDED}>:-DMENDED>)

add_executable(parser_test parser_test.cc)
target_link_libraries(parser_test PRIVATE parser mlbpf::testing GTest::gmock_main)
