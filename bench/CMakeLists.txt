add_executable(load load/main.c load/conn.c load/tunnel.c load/run.c load/resp.c load/amqp.c load/pulsar.c)
target_link_libraries(load PRIVATE broker)
