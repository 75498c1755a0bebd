test_program(processes/shapes32 processes/shapes.c FLAGS -m32)
