add_executable(cluster_simulation main.c machine.c clients.c ../sim/fake_disk.c ../sim/fake_workers.c)
target_link_libraries(cluster_simulation PRIVATE cluster)
add_dependencies(test-programs cluster_simulation)
add_test(NAME cluster_simulation COMMAND cluster_simulation 1 20)

# A planted bug: the journal, or the file with the node's vote, is not really synced.
foreach(what journal cluster)
  add_test(NAME cluster_simulation_misses_${what}_sync COMMAND cluster_simulation 1 100 without-sync=${what})
  set_tests_properties(cluster_simulation_misses_${what}_sync PROPERTIES PASS_REGULAR_EXPRESSION "FAILED with seed")
endforeach()
