test_program(memcheck/suite32 memcheck/suite.cc FLAGS -m32)
test_program(memcheck/planted_without_plt memcheck/planted.cc FLAGS -fno-plt)
