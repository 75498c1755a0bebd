# Targets for the tests, built as a distribution builds: optimised, without frame pointers.
# GROUP/NAME.c or .cc becomes build/tests/programs/GROUP/NAME, and GROUP/libNAME.c a shared library.
# GROUP/variants.cmake may build a source again in other ways.
add_custom_target(test_programs)

# Tests check the file names in their debug information, which a cache could bring from another folder.
set(CMAKE_C_COMPILER_LAUNCHER "")
set(CMAKE_CXX_COMPILER_LAUNCHER "")

# test_program(GROUP/NAME SOURCE [FLAGS compile and link flags...] [LIBRARIES ...])
function(test_program name source)
  cmake_parse_arguments(arg "" "" "FLAGS;LIBRARIES" ${ARGN})
  string(REPLACE "/" "_" target program_${name})
  get_filename_component(group ${name} DIRECTORY)
  get_filename_component(output ${name} NAME)
  if(output MATCHES "^lib")
    add_library(${target} MODULE ${source})
  else()
    add_executable(${target} ${source})
  endif()
  # Without -fno-builtin the compiler removes the very calls that a test counts.
  target_compile_options(${target} PRIVATE -O2 -g -fomit-frame-pointer -fno-builtin -Wall -pthread
    $<$<COMPILE_LANGUAGE:CXX>:-fsized-deallocation> ${arg_FLAGS})
  # Without gcc-multilib, the kernel headers that both word sizes share are only in one folder.
  if("-m32" IN_LIST arg_FLAGS)
    target_compile_options(${target} PRIVATE -idirafter /usr/include/x86_64-linux-gnu)
  endif()
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_link_options(${target} PRIVATE -pthread ${arg_FLAGS})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${output}
    RUNTIME_OUTPUT_DIRECTORY ${group} LIBRARY_OUTPUT_DIRECTORY ${group})
  add_dependencies(test_programs ${target})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c */*.cc)
foreach(source ${sources})
  string(REGEX REPLACE "\\.cc?$" "" name ${source})
  test_program(${name} ${source})
endforeach()

file(GLOB variants CONFIGURE_DEPENDS */variants.cmake)
foreach(file ${variants})
  include(${file})
endforeach()
