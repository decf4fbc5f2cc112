foreach(name numbers orders)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE libweir_static)
endforeach()

pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
add_executable(inbox_worker inbox_worker.c)
target_link_libraries(inbox_worker PRIVATE libweir_inbox_static PkgConfig::HIREDIS)
