# Each NAME.bpf.c becomes "skeletons/NAME.skel.h", which embeds the object in the program.
find_program(BPF_CLANG clang REQUIRED)
# Ubuntu's /usr/sbin/bpftool only finds the tool of the running kernel, and any will do.
file(GLOB kernel_tools /usr/lib/linux-tools/*)
find_program(BPFTOOL bpftool HINTS ${kernel_tools} PATHS /usr/sbin REQUIRED)
find_program(LLVM_STRIP llvm-strip REQUIRED)

# The few kernel headers that they use are alike for all processors.
execute_process(COMMAND gcc -print-multiarch
  OUTPUT_VARIABLE host_architecture OUTPUT_STRIP_TRAILING_WHITESPACE)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/skeletons)
file(GLOB programs CONFIGURE_DEPENDS *.bpf.c)
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
  set(skeleton ${generated}/skeletons/${name}.skel.h)
  add_custom_command(OUTPUT ${skeleton} BYPRODUCTS ${object}
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Werror -D__TARGET_ARCH_${bpf_processor}
            -I${PROJECT_SOURCE_DIR} -I/usr/include/${host_architecture}
            -fdebug-prefix-map=${PROJECT_SOURCE_DIR}/= -MD -MF ${object}.d -MT ${skeleton}
            -c ${program} -o ${object}
    COMMAND ${LLVM_STRIP} -g ${object}
    COMMAND ${BPFTOOL} gen skeleton ${object} name ${name}_bpf > ${skeleton}
    DEPENDS ${program} DEPFILE ${object}.d)
  list(APPEND skeletons ${skeleton})
endforeach()

add_custom_target(mlbpf_skeletons DEPENDS ${skeletons})
add_library(mlbpf_bpf INTERFACE)
add_dependencies(mlbpf_bpf mlbpf_skeletons)
target_include_directories(mlbpf_bpf SYSTEM INTERFACE ${generated})
