# The dynamic loader would otherwise be stepped through at each function's first call.
target_link_options(program_harm_interrupted PRIVATE -Wl,-z,now)
target_link_options(program_harm_crash_handler PRIVATE -rdynamic)
