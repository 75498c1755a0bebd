test_program(untidy/moves_code_static untidy/moves_code.c FLAGS -static)
test_program(untidy/moves_code_static_pie untidy/moves_code.c FLAGS -fPIE -static-pie)
test_program(untidy/moves_code_static32 untidy/moves_code.c FLAGS -static -m32)
test_program(untidy/moves_code_jemalloc untidy/moves_code.c LIBRARIES -l:libjemalloc_pic.a stdc++ m)
test_program(untidy/moves_code_own_new untidy/moves_code.c
  LIBRARIES -Wl,-u,_Znwm,-u,_ZdlPv -l:libstdc++.a gcc_s)
