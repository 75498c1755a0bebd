test_program(history/shop_rebuilt history/shop.c FLAGS -DSECOND_BUILD)
