add_executable(embed_test embed_test.c)
target_link_libraries(embed_test PRIVATE libweir PkgConfig::CMOCKA)
add_test(NAME embed_test COMMAND embed_test)
set_tests_properties(embed_test PROPERTIES LABELS threads TIMEOUT 300)
add_dependencies(thread-tests embed_test)

add_executable(host host.c)
target_link_libraries(host PRIVATE libweir)
add_dependencies(test-programs host)
