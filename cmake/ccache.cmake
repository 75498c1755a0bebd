# C++ is compiled through ccache, where that is installed and no other launcher was given. The
# objects name their sources relative to the project's root, so clones in other folders share them.
find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  set(relative_names -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
endif()
