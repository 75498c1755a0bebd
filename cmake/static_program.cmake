# static/mlbpf is the same objects as mlbpf, linked with archives only. The packages hold it.
get_property(own GLOBAL PROPERTY mlbpf_archives)
list(APPEND own mlbpf_web_page)
list(TRANSFORM own REPLACE .+ "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE own_files)

find_library(ABSL_ARCHIVE libabsl_base.a)
get_filename_component(folder ${ABSL_ARCHIVE} DIRECTORY)
file(GLOB abseil_files ${folder}/libabsl_*.a)
set(others bpf bz2 crypto dw elf event event_openssl lzma ncursesw seccomp sqlite3 ssl tinfo z zstd)
if(processor STREQUAL x86_64)
  list(APPEND others capstone)
endif()
list(TRANSFORM others PREPEND -l)

add_executable(mlbpf_static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:mlbpf_main>)
add_dependencies(mlbpf_static ${own})
target_link_libraries(mlbpf_static PRIVATE -Wl,--start-group ${own_files} ${abseil_files}
  ${LIBBFD} ${LIBSFRAME} ${LIBIBERTY} ${others} -Wl,--end-group)
target_link_options(mlbpf_static PRIVATE -static -s -Wl,--gc-sections,--build-id
  $<TARGET_PROPERTY:mlbpf_common,INTERFACE_LINK_OPTIONS>)
set_target_properties(mlbpf_static PROPERTIES OUTPUT_NAME mlbpf LINKER_LANGUAGE CXX
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
