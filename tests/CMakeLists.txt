find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

set(main_build ${PROJECT_BINARY_DIR})
if(MLBPF_SANITIZER)
  get_filename_component(main_build ${main_build} DIRECTORY)
endif()

mlbpf_folder(support mlbpf_base GTest::gmock nlohmann_json::nlohmann_json)
target_compile_options(mlbpf_support PRIVATE -O0)
target_compile_definitions(mlbpf_support PRIVATE
  MLBPF_SOURCE_DIR="${PROJECT_SOURCE_DIR}" MLBPF_BUILD_DIR="${main_build}")
add_library(mlbpf_test_main OBJECT support/main.cc)
target_link_libraries(mlbpf_test_main PUBLIC mlbpf_support)

# The target tests_LABEL builds what the tests of that label need, and `./dev test` builds no more.
foreach(label unit e2e browser cross vm boards)
  add_custom_target(tests_${label})
endforeach()

# A suite whose name starts with CrossCompiled needs a cross compiler, and gets the label `cross`.
function(mlbpf_test name label)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE mlbpf_test_main mlbpf_support)
  add_dependencies(tests_${label} ${name})
  set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
  gtest_discover_tests(${name} ${discovery} TEST_FILTER -CrossCompiled*
    PROPERTIES LABELS ${label} TIMEOUT 900)
  gtest_discover_tests(${name} ${discovery} TEST_FILTER CrossCompiled* TEST_LIST ${name}_CROSS_TESTS
    PROPERTIES LABELS cross TIMEOUT 900)
endfunction()

# unit/FOLDER/*.cc become FOLDER_unit, linked with that folder's library.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cc)
  if(sources)
    mlbpf_test(${folder}_unit unit ${sources})
    mlbpf_compile_as_one(${folder}_unit)
    target_link_libraries(${folder}_unit PRIVATE mlbpf_${folder} rapidcheck)
  endif()
endforeach()

# It simulates days.
target_compile_options(budget_unit PRIVATE -O1)
# Two snapshots are equal if their JSON reports are.
target_link_libraries(store_unit PRIVATE mlbpf_report)
target_link_libraries(codec_unit PRIVATE mlbpf_report)

add_subdirectory(fuzz)
if(MLBPF_SANITIZER)
  return()
endif()
add_subdirectory(programs)
add_dependencies(tests_unit mlbpf test_programs)
add_dependencies(tests_cross tests_unit e2e_tests)

# e2e/*_test.cc drive the built mlbpf. They are compiled in a few batches, so that the libraries'
# headers are parsed only a few times. A batch is a range of first letters, so a new file changes
# only its own batch. Each file keeps its names apart in the namespace mlbpf::test::NAME_test.
file(GLOB sources CONFIGURE_DEPENDS e2e/*_test.cc)
list(FILTER sources EXCLUDE REGEX "/leak_tests_test\\.cc$")
mlbpf_test(e2e_tests e2e ${sources})
set_target_properties(e2e_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(letters a-e f-h i-o p-r s-z)
  set(batch ${sources})
  list(FILTER batch INCLUDE REGEX "/[${letters}][^/]*$")
  set_source_files_properties(${batch} PROPERTIES UNITY_GROUP ${letters})
endforeach()
# These include many of the product's headers, and would take their batch along at each change.
set_source_files_properties(e2e/agent_limits_test.cc e2e/walkers_test.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(e2e_tests PRIVATE mlbpf_agent mlbpf_store)
add_dependencies(e2e_tests mlbpf mlbpf_static mlbpf-agent leaky_example test_programs)
add_dependencies(tests_e2e deb)

# mlbpf::testing has its own copies of some of the product's files, so it cannot be linked with them.
mlbpf_test(leak_tests_test e2e e2e/leak_tests_test.cc)
target_link_libraries(leak_tests_test PRIVATE mlbpf_testing)
add_dependencies(leak_tests_test installables test_programs)

# browser/*_test.cc need Chromium, and boards/*_test.cc need cross compilers and QEMU.
foreach(label browser boards)
  file(GLOB sources CONFIGURE_DEPENDS ${label}/*_test.cc)
  mlbpf_test(${label}_tests ${label} ${sources})
  mlbpf_compile_as_one(${label}_tests)
  add_dependencies(${label}_tests mlbpf test_programs)
endforeach()

# The checks in vm/ run inside guests.
file(GLOB sources CONFIGURE_DEPENDS vm/*.cc)
add_executable(guest_checks ${sources})
mlbpf_compile_as_one(guest_checks)
target_compile_options(guest_checks PRIVATE -O0)
target_compile_definitions(guest_checks PRIVATE MLBPF_VERSION="${PROJECT_VERSION}")
target_link_libraries(guest_checks PRIVATE mlbpf_test_main mlbpf_support)
add_dependencies(guest_checks deb test_programs)
add_dependencies(tests_vm guest_checks)

# guest_test(SYSTEM LINUX STEP...): a step is a suite of the checks, or `reboot`.
function(guest_test system linux)
  foreach(step ${ARGN})
    if(step STREQUAL reboot)
      set(link --reboot)
    else()
      list(APPEND commands ${link} $<TARGET_FILE:guest_checks>
        --gtest_filter=${step}.* --gtest_fail_fast)
      set(link --then)
    endif()
  endforeach()
  add_test(NAME Guest.${system}-${linux}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/vm/guest.sh ${system} ${linux} ${PROJECT_BINARY_DIR} ${commands})
  set_tests_properties(Guest.${system}-${linux} PROPERTIES
    LABELS vm TIMEOUT 1800 RESOURCE_LOCK guest PROCESSORS 2 COST 1000 SKIP_RETURN_CODE 77)
endfunction()
guest_test(debian 6.1 Package InstalledUnit Running Attaching Plugins UnderSudo Swap Kernel reboot Rebooted Removal)
guest_test(debian 6.12 Package Running OutOfMemory Exact Kernel reboot Rebooted Removal)
guest_test(busybox 6.1 InitScript TwoProcessors Exact reboot Rebooted)
guest_test(debian 5.10 OldKernel)
guest_test(debian13 6.12 OtherSystem)
guest_test(containers 6.1 Containers)
guest_test(kubernetes 6.1 Kubernetes)

# Each bench/NAME_bench.cc is a program with its own main, run by `./dev bench NAME`.
file(GLOB sources CONFIGURE_DEPENDS bench/*_bench.cc)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE
    mlbpf_support mlbpf_collector mlbpf_names mlbpf_store mlbpf_report)
  add_dependencies(${name} mlbpf test_programs)
endforeach()

add_dependencies(endurance_bench e2e_tests)

# They may run under sudo, whose PATH need not lead to the user's Node.
foreach(target e2e_tests browser_tests view_bench)
  target_compile_definitions(${target} PRIVATE MLBPF_NODE="${NODE}")
endforeach()
add_dependencies(browser_tests web_driver)
target_link_libraries(browser_tests PRIVATE mlbpf_store)
add_dependencies(view_bench web_driver)

# The agents and their boards. They have build folders of their own, so `all` leaves them out.
add_custom_target(boards)
foreach(board mipsel mips64el arm64)
  add_custom_target(agent_${board}
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/build_agent.sh ${board} ${PROJECT_BINARY_DIR}/${board} USES_TERMINAL)
  add_custom_target(board_${board}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/vm/board.sh ${board} ${PROJECT_BINARY_DIR} USES_TERMINAL)
  add_dependencies(board_${board} agent_${board})
  add_dependencies(boards board_${board})
endforeach()
add_custom_target(mlbpf_for_arm64
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/build_for_arm64.sh ${PROJECT_BINARY_DIR}/arm64-static USES_TERMINAL)
add_dependencies(mlbpf_for_arm64 web_packages)
add_dependencies(boards mlbpf_for_arm64)
add_dependencies(tests_boards boards)
# A test runs `./dev agent mipsel` as root, which must not be the one to make that build folder.
add_dependencies(tests_cross agent_mipsel)

# The linters need these, and nothing else that is built.
add_custom_target(generated_sources)
add_dependencies(generated_sources mlbpf_skeletons mlbpf_web_page)

# This comes last, because ctest must have discovered the tests that it names.
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/schedule.cmake)
