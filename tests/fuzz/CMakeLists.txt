# Preloaded into the real program by record.py.
add_library(recorder MODULE recorder.c)
target_compile_options(recorder PRIVATE -fno-sanitize=all)
target_link_options(recorder PRIVATE -fno-sanitize=all)

# The targets compile with any preset, for clang-tidy's sake, but link only with `fuzz`.
add_library(fuzzing OBJECT session.c surroundings.c ../sim/fake_workers.c)
target_include_directories(fuzzing PUBLIC .)
target_link_libraries(fuzzing PUBLIC cluster)
foreach(call env_read_clock folder_open folder_close threads_start threads_fd threads_stop net_dial recv)
  target_link_options(fuzzing INTERFACE LINKER:--wrap=${call})
endforeach()

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzzing)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
target_link_options(fuzz_link PRIVATE LINKER:--wrap=sodium_memcmp)
