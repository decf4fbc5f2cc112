# Run by cpack on what it is about to pack. It strips no archive by itself, and nine tenths of one are for a debugger.
file(GLOB_RECURSE archives ${CPACK_TEMPORARY_DIRECTORY}/*.a)
execute_process(COMMAND ${CPACK_WEIR_STRIP} --strip-debug ${archives} COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE page ${CPACK_TEMPORARY_DIRECTORY}/weir.1)
execute_process(COMMAND gzip --best --no-name ${page} COMMAND_ERROR_IS_FATAL ANY)
