include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mlbpf)

install(DIRECTORY include/mlbpf TYPE INCLUDE)
install(TARGETS mlbpf_testing EXPORT mlbpfTargets)
install(EXPORT mlbpfTargets NAMESPACE mlbpf:: DESTINATION ${package_dir})
write_basic_package_version_file(mlbpfConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/mlbpfConfig.cmake ${PROJECT_BINARY_DIR}/mlbpfConfigVersion.cmake
  DESTINATION ${package_dir})

if(NOT MLBPF_BUILD_PROGRAM)
  return()
endif()
set(packaging ${PROJECT_SOURCE_DIR}/packaging)

add_custom_command(OUTPUT mlbpf.1
  COMMAND ${packaging}/make_manual.sh $<TARGET_FILE:mlbpf> mlbpf.1
  DEPENDS mlbpf ${packaging}/make_manual.sh ${packaging}/mlbpf.1.in VERBATIM)
add_custom_target(installables ALL DEPENDS mlbpf.1)
add_dependencies(installables mlbpf mlbpf_testing)

# Nothing goes outside the prefix, so an install never replaces a config or enables a service.
install(TARGETS mlbpf)
install(FILES ${PROJECT_BINARY_DIR}/mlbpf-memcheck TYPE BIN)
install(FILES ${PROJECT_BINARY_DIR}/mlbpf.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY docs/ TYPE DOC)
install(FILES CHANGELOG.md userspace/codec/snapshot.proto TYPE DOC)
install(FILES packaging/completion.sh
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME mlbpf)
install(FILES packaging/mlbpf.sysusers DESTINATION lib/sysusers.d RENAME mlbpf.conf)
install(FILES packaging/mlbpf.toml packaging/mlbpf.rules.yml packaging/mlbpf.dashboard.json
  DESTINATION ${CMAKE_INSTALL_DATADIR}/mlbpf)
install(DIRECTORY packaging/kubernetes DESTINATION ${CMAKE_INSTALL_DATADIR}/mlbpf)
# These two name the program, whose prefix is known only at install time.
install(CODE "
  get_filename_component(program \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}/mlbpf\" ABSOLUTE)
  set(prefix \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
  get_filename_component(prefix \"\${prefix}\" ABSOLUTE)
  configure_file(\"${packaging}/mlbpf.service.in\" \"\${prefix}/lib/systemd/system/mlbpf.service\"
    @ONLY NO_SOURCE_PERMISSIONS)
  configure_file(\"${packaging}/mlbpf.init.sh\" \"\${prefix}/${CMAKE_INSTALL_DATADIR}/mlbpf/mlbpf.init\"
    @ONLY)")

file(GLOB_RECURSE packaged CONFIGURE_DEPENDS packaging/* docs/* include/*)
list(APPEND packaged ${PROJECT_SOURCE_DIR}/CHANGELOG.md)
add_custom_command(OUTPUT mlbpf.deb
  COMMAND ${packaging}/package.sh ${PROJECT_BINARY_DIR} ${PROJECT_BINARY_DIR} mlbpf.deb
  DEPENDS installables mlbpf_static mlbpf_testing ${packaged} ${CMAKE_CURRENT_LIST_FILE} VERBATIM)
add_custom_target(deb DEPENDS mlbpf.deb)
