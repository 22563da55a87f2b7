cmake_minimum_required(VERSION 3.25)
project(Linnet VERSION 0.1.0 DESCRIPTION "Fast neural network inference on the CPU" LANGUAGES CXX)

option(LINNET_BUILD_TOOLS "Build the linnet command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(LINNET_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(LINNET_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow)

add_subdirectory(source)
if(LINNET_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
