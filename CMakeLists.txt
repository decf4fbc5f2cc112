cmake_minimum_required(VERSION 3.25)
project(weir C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g") # Assertions stay on: they guard stored data.

add_compile_definitions(_GNU_SOURCE)
add_compile_options(
  -Wall -Wextra -Werror -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
  -Wno-missing-field-initializers
  -fno-strict-aliasing # Tables read their rows as words.
  -fno-plt -fstack-protector-strong)

set(WEIR_SANITIZERS "" CACHE STRING "What to pass to -fsanitize")
if(WEIR_SANITIZERS)
  add_compile_options(-fsanitize=${WEIR_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WEIR_SANITIZERS})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET inih jansson libevent_core libisal libsodium libxxhash)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
file(GLOB_RECURSE broker_sources CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM broker_sources ${cli_sources})

add_library(broker STATIC ${broker_sources})
target_include_directories(broker PUBLIC src)
target_link_libraries(broker PUBLIC PkgConfig::LIBRARIES Threads::Threads m)

add_executable(weir ${cli_sources})
target_link_libraries(weir PRIVATE broker)

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
add_subdirectory(bench EXCLUDE_FROM_ALL)
