file(GLOB load_sources CONFIGURE_DEPENDS load/*.c)
add_executable(load ${load_sources})
target_link_libraries(load PRIVATE broker)

add_executable(inbox_bench inbox.c)
target_include_directories(inbox_bench PRIVATE ../src)
target_link_libraries(inbox_bench PRIVATE libweir_inbox_static)

add_executable(library_bench library.c)
target_link_libraries(library_bench PRIVATE libweir_static)
