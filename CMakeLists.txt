cmake_minimum_required(VERSION 3.22)
project(outrider VERSION 0.1.0 DESCRIPTION "A reliable-messaging sidecar for Kafka" LANGUAGES C)

option(OUTRIDER_WERROR "Treat compiler warnings as errors" OFF)
option(OUTRIDER_TESTS "Build the unit tests and benchmark tools" ON)
option(OUTRIDER_POSTGRESQL "Build the outbox's driver for PostgreSQL" ON)
option(OUTRIDER_MYSQL "Build the outbox's driver for MySQL and MariaDB" ON)
set(OUTRIDER_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_GNU_SOURCE OUTRIDER_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -fstack-protector-strong)
if(OUTRIDER_WERROR)
  add_compile_options(-Werror)
endif()
if(OUTRIDER_SANITIZE)
  add_compile_options(-fsanitize=${OUTRIDER_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OUTRIDER_SANITIZE})
elseif(CMAKE_C_COMPILER_ID STREQUAL GNU)
  # Small functions are inlined across files, in the product alone: tests would take long to link.
  add_compile_options(-flto -ffat-lto-objects)
  add_link_options($<IF:$<STREQUAL:$<TARGET_PROPERTY:NAME>,outrider>,-flto=auto,-fno-lto>)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(module IN ITEMS jansson>=2.14 libcrypto libcurl>=7.88 libmicrohttpd>=0.9.75 libuv libxxhash
                        rdkafka>=2.0.2 rocksdb>=7.8 yaml-0.1)
  string(REGEX REPLACE ">=.*" "" library ${module})
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${module})
endforeach()

# Makes a library of the sources in `folder`. USES names the layers below it, and WRAPS the
# libraries that no layer above it may see.
function(add_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;WRAPS")
  get_filename_component(name ${folder} NAME)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.h)
  add_library(${name} STATIC ${sources} ${PROJECT_SOURCE_DIR}/base/common.h)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${layer_USES} PRIVATE ${layer_WRAPS})
endfunction()

# Gives `layer` the list <layer>_files (see base/embedded.h), of the files that match the patterns.
function(embed_files layer)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(output ${PROJECT_BINARY_DIR}/${layer}_files.c)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${output} DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${layer}_files -DOUTPUT=${output} "-DFILES=${files}"
            -P ${script})
  target_sources(${layer} PRIVATE ${output})
endfunction()

# Builds a driver of the outbox, if its option is on and its client library is installed.
function(add_outbox_driver option library source)
  if(${option})
    pkg_check_modules(${library} IMPORTED_TARGET ${library})
  endif()
  if(${option} AND ${library}_FOUND)
    target_compile_definitions(outbox PRIVATE ${option})
    target_link_libraries(outbox PRIVATE PkgConfig::${library})
    return()
  endif()
  set_source_files_properties(${source} PROPERTIES HEADER_FILE_ONLY ON)
  if(${option})
    message(WARNING "${library} is not installed, so the outbox is built without ${source}. "
                    "Install ${library}-dev, or pass -D${option}=OFF.")
  endif()
endfunction()

add_layer(base USES PkgConfig::libuv PkgConfig::jansson PkgConfig::libxxhash Threads::Threads m
          WRAPS PkgConfig::yaml-0.1 PkgConfig::libcrypto)
add_layer(store USES base WRAPS PkgConfig::rocksdb)
add_layer(http USES base WRAPS PkgConfig::libmicrohttpd PkgConfig::libcurl PkgConfig::libcrypto)
add_layer(sidecar/message USES base http)
add_layer(sidecar/kafka USES message WRAPS PkgConfig::rdkafka)
add_layer(sidecar/publish USES kafka store)
add_layer(sidecar/deliver USES kafka http)
add_layer(sidecar/outbox USES kafka)
add_outbox_driver(OUTRIDER_POSTGRESQL libpq sidecar/outbox/postgresql.c)
add_outbox_driver(OUTRIDER_MYSQL libmariadb sidecar/outbox/mariadb.c)
add_layer(sidecar/deadletter USES publish deliver)
add_layer(sidecar/mirror USES deliver)
add_layer(sidecar/transaction USES publish http)
add_layer(sidecar/api USES deadletter outbox transaction)
embed_files(api sidecar/api/openapi/*.json)
add_layer(sidecar/console USES http)
embed_files(console sidecar/console/page/*.*)
add_layer(sidecar/cli USES api console mirror)

add_executable(outrider sidecar/main.c)
target_link_libraries(outrider PRIVATE cli)
add_subdirectory(packaging)

if(OUTRIDER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
