add_executable(cluster_simulation main.c machine.c clients.c)
target_link_libraries(cluster_simulation PRIVATE cluster simulating)
add_dependencies(test-programs cluster_simulation)
add_test(NAME cluster_simulation COMMAND cluster_simulation 1 20)

# Planted bugs: the journal is not really synced, or clients are answered once one node has their batch.
foreach(what sync quorum)
  add_test(NAME cluster_simulation_without_${what} COMMAND cluster_simulation 1 100 without-${what})
  set_tests_properties(cluster_simulation_without_${what} PROPERTIES PASS_REGULAR_EXPRESSION "FAILED with seed")
endforeach()
