find_package(benchmark REQUIRED)

# Each *_benchmark.cpp is one Google Benchmark program of the same name.
file(GLOB benchmark_sources CONFIGURE_DEPENDS *_benchmark.cpp)
foreach(source IN LISTS benchmark_sources)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE linnet_internals benchmark::benchmark_main)
endforeach()
