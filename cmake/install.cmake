include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mlbpf)

if(MLBPF_BUILD_PROGRAM)
  install(TARGETS mlbpf)
endif()
install(DIRECTORY include/mlbpf TYPE INCLUDE)
install(TARGETS mlbpf_testing EXPORT mlbpfTargets)
install(EXPORT mlbpfTargets NAMESPACE mlbpf:: DESTINATION ${package_dir})
write_basic_package_version_file(mlbpfConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/mlbpfConfig.cmake ${PROJECT_BINARY_DIR}/mlbpfConfigVersion.cmake
  DESTINATION ${package_dir})
