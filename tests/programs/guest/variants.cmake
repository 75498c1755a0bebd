# guest/drip_NUMBER is stripped, has a build id of its own, and has its debug file beside it.
foreach(number 1 2)
  test_program(guest/drip_${number} guest/drip.c LIBRARIES -Wl,--build-id=0xd${number}00c0ffee00c0ffee)
  set(file $<TARGET_FILE:program_guest_drip_${number}>)
  add_custom_command(TARGET program_guest_drip_${number} POST_BUILD
    COMMAND ${CMAKE_OBJCOPY} --only-keep-debug ${file} ${file}.debug
    COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=${file}.debug ${file})
endforeach()
test_program(guest/libfirst_version guest/libversion.cc LIBRARIES -static-libstdc++)
test_program(guest/libsecond_version guest/libversion.cc FLAGS -DSECOND LIBRARIES -static-libstdc++)
