add_executable(load load/main.c load/conn.c load/run.c load/resp.c load/amqp.c)
target_link_libraries(load PRIVATE broker)
