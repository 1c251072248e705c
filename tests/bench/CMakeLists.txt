set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(bench_support STATIC tools/kafka_client.c tools/latencies.c tools/stencil.c
                                 tools/tally.c tools/tool.c tools/wire.c)
target_link_libraries(bench_support PUBLIC base PkgConfig::libcurl PkgConfig::libmicrohttpd
                                           PkgConfig::rdkafka)

add_custom_target(bench DEPENDS outrider)
foreach(tool IN ITEMS consumer courier curl_loop fdatasync load no_journal producer puller service)
  add_executable(bench_${tool} tools/${tool}.c)
  target_link_libraries(bench_${tool} PRIVATE bench_support)
  add_dependencies(bench bench_${tool})
endforeach()
