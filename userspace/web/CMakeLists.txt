# The page becomes one C++ string, in a library of its own so that a change to it compiles little.
find_program(NODE node REQUIRED)
find_program(NPM npm REQUIRED)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# The packages lie beside the sources, where esbuild, tsc, ESLint and editors look for them.
set(packages ${here}/node_modules/.package-lock.json)
add_custom_command(OUTPUT packages.stamp BYPRODUCTS ${packages}
  COMMAND ${CMAKE_COMMAND} -E chdir ${here} ${NPM} ci --include=dev --prefer-offline --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch packages.stamp
  DEPENDS package.json package-lock.json VERBATIM)
add_custom_target(web_packages DEPENDS packages.stamp)

file(GLOB sources CONFIGURE_DEPENDS src/*)
add_custom_command(OUTPUT web_page.cc
  COMMAND ${NODE} ${here}/build.mjs page web_page.cc
  DEPENDS web_packages package-lock.json build.mjs ${sources} VERBATIM)
add_library(mlbpf_web_page STATIC web_page.cc)

# What tests/browser/web_test.cc and tests/bench/view_bench.cc run to drive a browser.
file(GLOB scenes CONFIGURE_DEPENDS tests/*)
add_custom_command(OUTPUT drive.cjs
  COMMAND ${NODE} ${here}/build.mjs driver drive.cjs
  DEPENDS web_packages build.mjs ${scenes} VERBATIM)
add_custom_target(web_driver DEPENDS drive.cjs)
