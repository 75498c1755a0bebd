# mlbpf::testing compiles the few readers that it needs itself, so that it is one archive to install
# and builds without the tracer's tools.
file(GLOB sources CONFIGURE_DEPENDS userspace/testing/*.cc)
foreach(name base/fd base/private_file base/status proc/counters proc/stats proc/maps
    proc/process_dir proc/segments)
  list(APPEND sources userspace/${name}.cc)
endforeach()
add_library(mlbpf_testing STATIC ${sources})
mlbpf_compile_as_one(mlbpf_testing)
add_library(mlbpf::testing ALIAS mlbpf_testing)
set_target_properties(mlbpf_testing PROPERTIES EXPORT_NAME testing POSITION_INDEPENDENT_CODE ON)
target_compile_features(mlbpf_testing INTERFACE cxx_std_17)
target_compile_options(mlbpf_testing PRIVATE $<TARGET_PROPERTY:mlbpf_common,INTERFACE_COMPILE_OPTIONS>)
target_include_directories(mlbpf_testing PRIVATE userspace PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(mlbpf_testing PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
if(TARGET absl::strings)
  target_link_libraries(mlbpf_testing PRIVATE absl::statusor absl::strings absl::time)
endif()
if(MLBPF_BUILD_PROGRAM)
  target_compile_definitions(mlbpf_testing INTERFACE
    $<BUILD_INTERFACE:MLBPF_PROGRAM="$<TARGET_FILE:mlbpf>">
    $<INSTALL_INTERFACE:MLBPF_PROGRAM="$<INSTALL_PREFIX>/${CMAKE_INSTALL_BINDIR}/mlbpf">)
endif()
