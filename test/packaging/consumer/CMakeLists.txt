# Someone else's project. LINNET_SOURCE is only where its own source files are.
cmake_minimum_required(VERSION 3.25)
project(Consumer C CXX)

if(LINNET_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Linnet GIT_REPOSITORY ${LINNET_GIT_URL} GIT_TAG ${LINNET_GIT_TAG})
  FetchContent_MakeAvailable(Linnet)
else()
  find_package(Linnet 0.1 REQUIRED)
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(program OBJECT ${LINNET_SOURCE}/test/promises/program_0_1.cpp host_libraries.cpp)
target_link_libraries(program PRIVATE $<BUILD_INTERFACE:OpenMP::OpenMP_CXX>)
target_compile_features(program PRIVATE cxx_std_20)
target_include_directories(program PRIVATE
  $<TARGET_PROPERTY:Linnet::linnet,INTERFACE_INCLUDE_DIRECTORIES>)
foreach(library linnet shared)
  add_executable(with_${library})
  target_link_libraries(with_${library} PRIVATE program Linnet::${library} hwy protobuf-lite)
  target_link_options(with_${library} PRIVATE LINKER:--gc-sections)
endforeach()

add_executable(in_c ${LINNET_SOURCE}/examples/classify.c)
target_link_libraries(in_c PRIVATE Linnet::linnet)

add_executable(chat ${LINNET_SOURCE}/examples/chat.cpp)
target_link_libraries(chat PRIVATE Linnet::text)

add_library(in_mnn_style SHARED ${LINNET_SOURCE}/test/compat/mnn/detector/detector.cpp)
target_link_options(in_mnn_style PRIVATE LINKER:--no-undefined)
set_target_properties(in_mnn_style PROPERTIES CXX_STANDARD 11)
target_link_libraries(in_mnn_style PRIVATE Linnet::mnn)
