# What every C++ target of the project shares: include roots, warnings and Abseil.
add_library(mlbpf_common INTERFACE)
target_include_directories(mlbpf_common INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/userspace)
target_compile_options(mlbpf_common INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-subobject-linkage ${relative_names})
# With the compiler that the tests use, warnings are errors in every build, so that adding the tests
# to a build changes no flag and compiles nothing again.
if(MLBPF_BUILD_TESTS OR (PROJECT_IS_TOP_LEVEL AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64
    AND "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" MATCHES "^GNU 12\\.2\\."))
  target_compile_options(mlbpf_common INTERFACE -Werror)
endif()
find_program(LLD ld.lld)
if(LLD AND NOT CMAKE_CROSSCOMPILING)
  target_link_options(mlbpf_common INTERFACE -fuse-ld=lld)
endif()
if(NOT TARGET abseil)
  add_library(abseil INTERFACE)
  target_link_libraries(abseil INTERFACE
    absl::btree absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::span absl::status
    absl::statusor absl::str_format absl::strings absl::time)
endif()
target_link_libraries(mlbpf_common INTERFACE abseil Threads::Threads)

# For the libraries that have no file for CMake or pkg-config everywhere.
function(mlbpf_require_header header library)
  string(MAKE_C_IDENTIFIER "FOLDER_OF_${header}" folder)
  find_path(${folder} ${header})
  if(NOT ${folder})
    message(FATAL_ERROR "mlbpf needs ${library}, whose header ${header} was not found")
  endif()
endfunction()

# Most of a compiler's time goes to the libraries' headers, so a folder is compiled as one file.
function(mlbpf_compile_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

macro(mlbpf_level level path)
  get_filename_component(folder ${path} NAME)
  set(mlbpf_uses_${folder} ${ARGN})
  list(TRANSFORM mlbpf_uses_${folder} PREPEND mlbpf_)
endmacro()
macro(mlbpf_library_users)
endmacro()
include(${CMAKE_CURRENT_LIST_DIR}/layout.cmake)

# Nothing is compiled until the includes have been checked.
file(GLOB checked CONFIGURE_DEPENDS userspace/*/*.cc userspace/*/*.h symbolizer/*/*.cc symbolizer/*/*.h)
file(GLOB folders CONFIGURE_DEPENDS userspace/* symbolizer/*)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/folders.txt CONTENT "${folders}")
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/layout.checked
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_LIST_DIR}/check_layout.cmake
  COMMAND ${CMAKE_COMMAND} -E touch ${PROJECT_BINARY_DIR}/layout.checked
  DEPENDS ${checked} ${PROJECT_BINARY_DIR}/folders.txt
    ${CMAKE_CURRENT_LIST_DIR}/layout.cmake ${CMAKE_CURRENT_LIST_DIR}/check_layout.cmake
  COMMENT "Checking the includes against cmake/layout.cmake")
add_custom_target(mlbpf_layout DEPENDS ${PROJECT_BINARY_DIR}/layout.checked)

# mlbpf_folder(FOLDER LIBRARY...) makes the library mlbpf_FOLDER from that folder's sources. It is
# linked with the folders that cmake/layout.cmake lets it use, and with those other libraries.
function(mlbpf_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  if(sources)
    add_library(mlbpf_${folder} STATIC ${sources})
    set_property(GLOBAL APPEND PROPERTY mlbpf_archives mlbpf_${folder})
    mlbpf_compile_as_one(mlbpf_${folder})
    add_dependencies(mlbpf_${folder} mlbpf_layout)
    target_link_libraries(mlbpf_${folder} PUBLIC mlbpf_common ${mlbpf_uses_${folder}} ${ARGN})
  else()
    add_library(mlbpf_${folder} INTERFACE)
    target_link_libraries(mlbpf_${folder} INTERFACE mlbpf_common ${mlbpf_uses_${folder}} ${ARGN})
  endif()
endfunction()
