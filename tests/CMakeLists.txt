find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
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

function(mlbpf_test name label)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE mlbpf_test_main mlbpf_support)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES LABELS ${label} TIMEOUT 900)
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

# Two snapshots are equal if their JSON reports are.
target_link_libraries(store_unit PRIVATE mlbpf_report)
target_link_libraries(codec_unit PRIVATE mlbpf_report)

add_subdirectory(fuzz)
if(MLBPF_SANITIZER)
  return()
endif()
add_subdirectory(programs)

# Each e2e/NAME_test.cc is a program that drives the built mlbpf.
file(GLOB sources CONFIGURE_DEPENDS e2e/*_test.cc)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  mlbpf_test(${name} e2e ${source})
  add_dependencies(${name} mlbpf test_programs)
endforeach()

add_dependencies(commands_test leaky_example)
add_dependencies(agent_test mlbpf-agent)
target_link_libraries(agent_limits_test PRIVATE mlbpf_agent)
add_dependencies(manual_test mlbpf-agent leaky_example)
target_link_libraries(service_test PRIVATE mlbpf_store)

target_link_libraries(leak_tests_test PRIVATE mlbpf_testing)
add_dependencies(leak_tests_test installables)

# The checks in vm/ run inside guests.
file(GLOB sources CONFIGURE_DEPENDS vm/*.cc)
add_executable(guest_checks ${sources})
mlbpf_compile_as_one(guest_checks)
target_compile_options(guest_checks PRIVATE -O0)
target_link_libraries(guest_checks PRIVATE mlbpf_test_main mlbpf_support)
add_dependencies(guest_checks deb test_programs)
add_dependencies(packaging_test deb)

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
  set_tests_properties(Guest.${system}-${linux} PROPERTIES LABELS vm TIMEOUT 1800 RESOURCE_LOCK guest COST 100)
endfunction()
guest_test(debian 6.1 Package Running Attaching Kernel reboot Rebooted Removal)
guest_test(debian 6.12 Package Running Exact Kernel reboot Rebooted Removal)
guest_test(busybox 6.1 InitScript TwoProcessors Exact reboot Rebooted)

# Each bench/NAME_bench.cc is a program with its own main, run by `./dev bench NAME`.
file(GLOB sources CONFIGURE_DEPENDS bench/*_bench.cc)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE
    mlbpf_support mlbpf_session mlbpf_names mlbpf_store mlbpf_report benchmark::benchmark)
  add_dependencies(${name} mlbpf test_programs)
endforeach()

# They may run under sudo, whose PATH need not lead to the user's Node.
foreach(target web_test view_bench)
  add_dependencies(${target} web_driver)
  target_compile_definitions(${target} PRIVATE MLBPF_NODE="${NODE}")
endforeach()

# The agents and their boards. They have build folders of their own, so `all` leaves them out.
add_custom_target(boards)
foreach(board mipsel mips64el arm64)
  add_custom_target(board_${board}
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/build_agent.sh ${board} ${PROJECT_BINARY_DIR}/${board}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/vm/board.sh ${board} ${PROJECT_BINARY_DIR} USES_TERMINAL)
  add_dependencies(boards board_${board})
endforeach()
add_custom_target(mlbpf_for_arm64
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/vm/build_for_arm64.sh ${PROJECT_BINARY_DIR}/arm64-full USES_TERMINAL)
add_dependencies(mlbpf_for_arm64 web_packages)
add_dependencies(boards mlbpf_for_arm64)
