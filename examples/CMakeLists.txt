add_executable(leaky_example leaky.c)
target_compile_options(leaky_example PRIVATE -O2 -g -Wall)
# Lazy binding leaves a stale pointer on the stack, which would hide one lost block in some runs.
target_link_options(leaky_example PRIVATE -Wl,-z,now)
set_target_properties(leaky_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
