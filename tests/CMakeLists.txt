pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_custom_target(test-programs)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE broker PkgConfig::CMOCKA)
  add_dependencies(test-programs ${name})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Preloaded into the real program, to hold up or fail its disk calls.
add_library(disk_shim MODULE shim/disk_shim.c)
target_compile_options(disk_shim PRIVATE -fno-sanitize=all)
target_link_options(disk_shim PRIVATE -fno-sanitize=all)
add_dependencies(test-programs disk_shim)
