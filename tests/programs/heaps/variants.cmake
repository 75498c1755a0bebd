foreach(name random_mappings random_descriptors descriptor_kinds leases marked_arena)
  test_program(heaps/${name}32 heaps/${name}.c FLAGS -m32)
endforeach()
test_program(heaps/static_mappings heaps/own_mappings.c FLAGS -static)
target_link_libraries(program_heaps_open_handles PRIVATE SQLite::SQLite3)

add_dependencies(program_heaps_leaving program_heaps_libtickets)
target_link_directories(program_heaps_leaving PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/heaps)
target_link_libraries(program_heaps_leaving PRIVATE -ltickets)

# The header must also serve C++ and Clang, without a warning.
set(output ${CMAKE_CURRENT_BINARY_DIR}/heaps/marked_arena_clang)
add_custom_command(OUTPUT ${output}
  COMMAND clang++ -x c++ -O2 -g -Wall -Wextra -Wpedantic -Werror -I${PROJECT_SOURCE_DIR}/include
    ${CMAKE_CURRENT_SOURCE_DIR}/heaps/marked_arena.c -o ${output}
  DEPENDS heaps/marked_arena.c ${PROJECT_SOURCE_DIR}/include/mlbpf/annotate.h)
add_custom_target(program_heaps_marked_arena_clang DEPENDS ${output})
add_dependencies(test_programs program_heaps_marked_arena_clang)
