# A folder may use only those above it. tests/unit/base/layering_test.cc holds includes to that.
mlbpf_folder(base)
mlbpf_folder(model mlbpf_base)
mlbpf_folder(proc mlbpf_model)
mlbpf_folder(capture mlbpf_proc mlbpf_elf mlbpf_bpf PkgConfig::libbpf PkgConfig::capstone)
mlbpf_folder(analysis mlbpf_model)
mlbpf_folder(store mlbpf_analysis SQLite::SQLite3 ZLIB::ZLIB)
mlbpf_folder(report mlbpf_analysis nlohmann_json::nlohmann_json ZLIB::ZLIB)
mlbpf_folder(session mlbpf_capture mlbpf_analysis mlbpf_names)
add_subdirectory(web)
mlbpf_folder(server mlbpf_session mlbpf_store mlbpf_report mlbpf_web_page
  PkgConfig::httplib PkgConfig::openssl)
mlbpf_folder(cli mlbpf_server ${ncurses_LINK_LIBRARIES} PkgConfig::systemd PkgConfig::toml)
# The macros of curses.h must not reach other files.
set_source_files_properties(cli/terminal.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(mlbpf_server PUBLIC MLBPF_VERSION="${PROJECT_VERSION}")

add_executable(mlbpf cli/main.cc)
target_link_libraries(mlbpf PRIVATE mlbpf_cli)
set_target_properties(mlbpf PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# `mlbpf doctor` names the options of this list.
set(kernel_config_file ${PROJECT_SOURCE_DIR}/kernel-config/x86_64.config)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_config_file})
file(READ ${kernel_config_file} kernel_config)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/kernel_config.h
  CONTENT "inline constexpr char kKernelConfig[] = R\"(@kernel_config@)\";\n" @ONLY)
target_link_libraries(mlbpf_session PRIVATE ZLIB::ZLIB)
