pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_custom_target(test-programs)
add_custom_target(thread-tests) # Those of them that ThreadSanitizer runs.
add_dependencies(test-programs thread-tests load inbox_bench) # The soak and the manual run the last two.
include_directories(.)

set(shared_sources sim/fake_disk.c sim/fake_workers.c sim/seed.c)
list(TRANSFORM shared_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_library(simulating STATIC ${shared_sources})
target_link_libraries(simulating PUBLIC broker)

add_subdirectory(cluster_sim)
add_subdirectory(embed)
add_subdirectory(link_sim)

file(GLOB simulation_sources CONFIGURE_DEPENDS sim/*.c)
list(REMOVE_ITEM simulation_sources ${shared_sources})
add_executable(simulation ${simulation_sources})
target_link_libraries(simulation PRIVATE simulating)
add_dependencies(test-programs simulation)
add_test(NAME simulation COMMAND simulation 1 100)
foreach(what journal pack state folder)
  add_test(NAME simulation_misses_${what}_sync COMMAND simulation 1 100 without-sync=${what})
  set_tests_properties(simulation_misses_${what}_sync PROPERTIES PASS_REGULAR_EXPRESSION "FAILED with seed")
endforeach()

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

add_subdirectory(inbox)
add_subdirectory(fuzz)
