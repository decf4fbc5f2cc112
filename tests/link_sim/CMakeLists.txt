add_executable(link_simulation main.c site.c cable.c clients.c)
target_link_libraries(link_simulation PRIVATE simulating)
add_dependencies(test-programs link_simulation)
add_test(NAME link_simulation COMMAND link_simulation 1 100)

# A planted bug: frames do not wait for their batch.
add_test(NAME link_simulation_without_gate COMMAND link_simulation 1 100 without-gate)
set_tests_properties(link_simulation_without_gate PROPERTIES PASS_REGULAR_EXPRESSION "FAILED with seed")
