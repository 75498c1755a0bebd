# A folder may use only those above it. tests/unit/base/layering_test.cc holds includes to that.
mlbpf_folder(base)
mlbpf_folder(model mlbpf_base)
mlbpf_folder(proc mlbpf_model)
mlbpf_folder(capture mlbpf_proc mlbpf_elf mlbpf_bpf PkgConfig::libbpf)
mlbpf_folder(analysis mlbpf_model)
mlbpf_folder(codec mlbpf_model ZLIB::ZLIB)
mlbpf_folder(session mlbpf_capture mlbpf_analysis ZLIB::ZLIB)
mlbpf_folder(api mlbpf_base nlohmann_json::nlohmann_json)
mlbpf_folder(front mlbpf_session mlbpf_api)
mlbpf_folder(agent mlbpf_front mlbpf_codec PkgConfig::libevent)
target_compile_definitions(mlbpf_api PUBLIC MLBPF_VERSION="${PROJECT_VERSION}")
if(processor STREQUAL x86_64)
  target_link_libraries(mlbpf_capture PUBLIC PkgConfig::capstone)
else()
  set_source_files_properties(capture/x86_decoder.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()

# `doctor` names the options of this list.
set(kernel_config_file ${PROJECT_SOURCE_DIR}/kernel-config/${processor}.config)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_config_file})
file(READ ${kernel_config_file} kernel_config)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/kernel_config.h
  CONTENT "inline constexpr char kKernelConfig[] = R\"(@kernel_config@)\";\n" @ONLY)

add_executable(mlbpf-agent agent/main.cc)
target_link_libraries(mlbpf-agent PRIVATE mlbpf_agent)
set_target_properties(mlbpf-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(MLBPF_AGENT_ONLY)
  target_link_options(mlbpf-agent PRIVATE -static -s -Wl,--gc-sections)
  return()
endif()

mlbpf_folder(store mlbpf_analysis mlbpf_codec SQLite::SQLite3)
mlbpf_folder(report mlbpf_analysis mlbpf_api ZLIB::ZLIB)
add_subdirectory(web)
mlbpf_folder(server mlbpf_session mlbpf_store mlbpf_report mlbpf_api mlbpf_web_page
  PkgConfig::httplib PkgConfig::openssl)
mlbpf_folder(cli mlbpf_server mlbpf_front mlbpf_names ${ncurses_LINK_LIBRARIES}
  PkgConfig::systemd PkgConfig::toml)
# The macros of curses.h must not reach other files.
set_source_files_properties(cli/terminal.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(mlbpf cli/main.cc)
target_link_libraries(mlbpf PRIVATE mlbpf_cli)
set_target_properties(mlbpf PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
