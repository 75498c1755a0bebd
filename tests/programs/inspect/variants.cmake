test_program(inspect/shop_stripped inspect/shop.cc FLAGS -s)
test_program(inspect/planted_32 inspect/planted.c FLAGS -m32)
test_program(inspect/planted_stripped inspect/planted.c FLAGS -static -s)
test_program(inspect/planted_32_stripped inspect/planted.c FLAGS -m32 -static -s)
