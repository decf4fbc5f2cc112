add_executable(load load/main.c load/conn.c load/tunnel.c load/run.c load/resp.c load/amqp.c load/pulsar.c load/stomp.c load/mqtt.c)
target_link_libraries(load PRIVATE broker)

add_executable(inbox_bench inbox.c)
target_include_directories(inbox_bench PRIVATE ../src)
target_link_libraries(inbox_bench PRIVATE libweir_inbox_static)

add_executable(library_bench library.c)
target_link_libraries(library_bench PRIVATE libweir_static)
