pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw libelf)
find_library(LIBIBERTY libiberty.a REQUIRED)
# elf/ must never link libbfd: small boards take it alone.
mlbpf_folder(elf PkgConfig::libdw ${LIBIBERTY} ZLIB::ZLIB)
if(MLBPF_AGENT_ONLY)
  return()
endif()

pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)
# Debian changes the shared libbfd's name with each upload, and forbids depending on it.
find_library(LIBBFD libbfd.a REQUIRED)
find_library(LIBSFRAME libsframe.a REQUIRED)
pkg_check_modules(liblzma REQUIRED IMPORTED_TARGET liblzma)
# Only its header is needed: the library is loaded when a file is to be fetched.
mlbpf_require_header(elfutils/debuginfod.h "the debuginfod client of elfutils")
mlbpf_require_header(bfd.h "libbfd of binutils")
mlbpf_folder(names PkgConfig::libseccomp PkgConfig::liblzma
  ${LIBBFD} ${LIBSFRAME} ${LIBIBERTY} PkgConfig::libzstd ZLIB::ZLIB)
