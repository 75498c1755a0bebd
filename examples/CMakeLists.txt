add_executable(leaky_example leaky.c)
target_compile_options(leaky_example PRIVATE -O2 -g -Wall)
set_target_properties(leaky_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
