set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(fuzz_support STATIC fuzz.c round_trip.c)
target_link_libraries(fuzz_support PUBLIC cli)

# Each *_fuzzer.c is a target. Only scripts/fuzz builds them, since they need Clang's libFuzzer.
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.c)
foreach(source IN LISTS fuzzers)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()

target_link_options(settings_fuzzer PRIVATE LINKER:--wrap=settings_read_file,--wrap=kafka_property_check)

add_library(c11_threads OBJECT c11_threads.c)
target_link_libraries(c11_threads PRIVATE base)
if(OUTRIDER_SANITIZE MATCHES thread)
  target_link_libraries(outrider PRIVATE c11_threads)
endif()
