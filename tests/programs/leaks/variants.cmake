foreach(name global stack tls mmap_region epoll_data signal_stack lost_list ended_thread)
  test_program(leaks/${name}_32 leaks/${name}.c FLAGS -m32)
endforeach()
