test_program(stacks/callers_with_frame_pointers stacks/callers.c FLAGS -fno-omit-frame-pointer)
test_program(stacks/callers32 stacks/callers.c FLAGS -m32)
test_program(stacks/callers_static stacks/callers.c FLAGS -static)
test_program(stacks/libother_plugin stacks/libplugin.c FLAGS -DNAME=in_second -DSIZE=262)
