foreach(name numbers orders)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE libweir_static)
endforeach()
