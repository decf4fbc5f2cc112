cmake_minimum_required(VERSION 3.25)
file(STRINGS src/base/version.h version REGEX WEIR_VERSION)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(weir VERSION ${version} LANGUAGES C)
include(GNUInstallDirs)
include(cmake/dashboard.cmake)
include(cmake/library.cmake)

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g") # Assertions stay on: they guard stored data.

add_compile_definitions(_GNU_SOURCE)
add_compile_options(
  -Wall -Wextra -Werror -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
  -Wno-missing-field-initializers
  -fno-strict-aliasing # Tables read their rows as words.
  -fno-plt -fno-semantic-interposition -fstack-protector-strong)

set(WEIR_SANITIZERS "" CACHE STRING "What to pass to -fsanitize")
if(WEIR_SANITIZERS)
  add_compile_options(-fsanitize=${WEIR_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WEIR_SANITIZERS})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(broker_modules inih jansson libevent_core libisal libsodium libxxhash
  libprotobuf-c liblz4 libzstd zlib snappy libmurmurhash openssl libpcre2-8 libjwt luajit)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET ${broker_modules})
find_program(PROTOC_C protoc-c REQUIRED)
find_library(HTTP_PARSER http_parser REQUIRED) # It has no pkg-config file.
find_library(CJSON lua5.1-cjson REQUIRED)     # Its pkg-config file would link another Lua.

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
file(GLOB_RECURSE cluster_sources CONFIGURE_DEPENDS src/cluster/*.c)
file(GLOB_RECURSE embed_sources CONFIGURE_DEPENDS src/embed/*.c)
file(GLOB_RECURSE inbox_sources CONFIGURE_DEPENDS src/inbox/*.c)
file(GLOB_RECURSE broker_sources CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM broker_sources ${cli_sources} ${cluster_sources} ${embed_sources} ${inbox_sources})

file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR}/src src/*.proto)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(proto ${protos})
  string(REPLACE .proto .pb-c stem ${generated}/${proto})
  add_custom_command(OUTPUT ${stem}.c ${stem}.h DEPENDS src/${proto}
    COMMAND ${PROTOC_C} --proto_path=${CMAKE_SOURCE_DIR}/src --c_out=${generated} ${proto})
  list(APPEND generated_sources ${stem}.c)
endforeach()
add_library(protos OBJECT ${generated_sources})
target_include_directories(protos SYSTEM PUBLIC ${generated})

add_library(broker STATIC ${broker_sources})
target_include_directories(broker PUBLIC src)
target_link_libraries(broker PUBLIC protos lua5.1-cjson PkgConfig::LIBRARIES Threads::Threads http_parser m)
set_source_files_properties(src/http/v1/status.c PROPERTIES OBJECT_DEPENDS ${CMAKE_SOURCE_DIR}/docs/openapi.yaml
  COMPILE_DEFINITIONS OPENAPI_PATH="${CMAKE_SOURCE_DIR}/docs/openapi.yaml")
weir_dashboard(src/http/dashboard.c)

# Only the program has this, since libraft cannot go into a shared library. See scripts/install-raft.
find_path(RAFT_INCLUDES raft.h HINTS ${PROJECT_SOURCE_DIR}/build/raft/usr/include REQUIRED)
find_library(RAFT raft HINTS ${PROJECT_SOURCE_DIR}/build/raft/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} REQUIRED)
add_library(cluster STATIC ${cluster_sources})
target_include_directories(cluster SYSTEM PUBLIC ${RAFT_INCLUDES})
target_link_libraries(cluster PUBLIC broker ${RAFT})

pkg_check_modules(CURL REQUIRED libcurl>=7.84) # Not linked: src/cli/api.c loads it.
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)
add_executable(weir ${cli_sources})
target_include_directories(weir SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_link_libraries(weir PRIVATE cluster libweir_inbox_static PkgConfig::HIREDIS PkgConfig::EXPAT ${CMAKE_DL_LIBS})
install(TARGETS weir)

weir_library(weir "A message broker inside your program" SOURCES ${embed_sources} ARCHIVES broker
  REQUIRES ${broker_modules} LINKS http_parser lua5.1-cjson)
add_subdirectory(src/inbox)
weir_install_package()
add_subdirectory(examples)
include(cmake/package.cmake)

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
add_subdirectory(bench EXCLUDE_FROM_ALL)
