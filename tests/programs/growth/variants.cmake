test_program(growth/unjoined_threads growth/thread_leak.c FLAGS -DUNJOINED)
