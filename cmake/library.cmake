# weir_library(NAME DESCRIPTION SOURCES ... [ARCHIVES ...] [EXPOSES ...] REQUIRES ...): the shared libNAME and the
# static libNAME_static, which export only NAME_*, with NAME.h and a pkg-config file. ARCHIVES are our own, and become
# part of both. REQUIRES are pkg-config modules, and so are EXPOSES, which NAME.h includes and its users link too.
# LINKS are libraries that have no such module.
function(weir_library name description)
  cmake_parse_arguments(ARG "" "" "SOURCES;ARCHIVES;EXPOSES;REQUIRES;LINKS" ${ARGN})
  pkg_check_modules(${name}_needs REQUIRED QUIET ${ARG_EXPOSES} ${ARG_REQUIRES})
  if(ARG_EXPOSES)
    pkg_check_modules(${name}_exposes REQUIRED QUIET ${ARG_EXPOSES})
  endif()
  list(TRANSFORM ARG_LINKS PREPEND -l)
  set(needs ${${name}_needs_LDFLAGS} ${ARG_LINKS} -pthread -lm)

  add_library(${name}_objects OBJECT ${ARG_SOURCES})
  target_include_directories(${name}_objects PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${name}_objects PRIVATE ${${name}_needs_CFLAGS})
  target_link_libraries(${name}_objects PRIVATE ${ARG_ARCHIVES})

  file(CONFIGURE OUTPUT ${name}.map CONTENT "{ global: ${name}_*; local: *; };\n")
  add_library(lib${name} SHARED $<TARGET_OBJECTS:${name}_objects>)
  target_link_libraries(lib${name} PRIVATE ${ARG_ARCHIVES} ${needs})
  target_link_options(lib${name} PRIVATE -Wl,--as-needed,--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  set_target_properties(lib${name} PROPERTIES EXPORT_NAME ${name} VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR})

  # An archive cannot hide a name that its members share, so it gets a single member.
  list(TRANSFORM ARG_ARCHIVES REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archive_files)
  if(CMAKE_INTERPROCEDURAL_OPTIMIZATION AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    set(finish_code -fPIC -flto=auto -flinker-output=nolto-rel)
  endif()
  add_custom_command(OUTPUT ${name}.o COMMAND_EXPAND_LISTS VERBATIM
    DEPENDS ${name}_objects $<TARGET_OBJECTS:${name}_objects> ${ARG_ARCHIVES}
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib ${finish_code} -o ${name}.o $<TARGET_OBJECTS:${name}_objects> ${archive_files}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=${name}_* ${name}.o)
  add_library(lib${name}_static STATIC ${name}.o)
  target_link_libraries(lib${name}_static INTERFACE ${needs})
  set_target_properties(lib${name}_static PROPERTIES EXPORT_NAME ${name}_static LINKER_LANGUAGE C)

  foreach(target lib${name} lib${name}_static)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
    target_compile_options(${target} INTERFACE ${${name}_exposes_CFLAGS})
    target_link_libraries(${target} INTERFACE ${${name}_exposes_LDFLAGS})
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  endforeach()

  string(REPLACE _ - module ${name})
  list(JOIN ARG_EXPOSES " " public_modules)
  list(JOIN needs " " private_flags)
  file(RELATIVE_PATH to_includes ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${module}.pc @ONLY)
  install(TARGETS lib${name} lib${name}_static EXPORT weir-targets)
  install(FILES ${PROJECT_SOURCE_DIR}/include/${name}.h TYPE INCLUDE)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# find_package(weir), for all of them.
function(weir_install_package)
  include(CMakePackageConfigHelpers)
  set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/weir)
  write_basic_package_version_file(weir-config-version.cmake COMPATIBILITY SameMinorVersion)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weir-config-version.cmake DESTINATION ${folder})
  install(EXPORT weir-targets FILE weir-config.cmake NAMESPACE weir:: DESTINATION ${folder})
endfunction()
