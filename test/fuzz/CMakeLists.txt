# libFuzzer targets. An ordinary build only compiles them, so that they keep up with the library.

function(linnet_add_fuzzer name)
  if(LINNET_BUILD_FUZZERS)
    add_executable(${name}_fuzzer ${ARGN})
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${ARGN})
  endif()
  target_include_directories(${name}_fuzzer PRIVATE
    ${PROJECT_SOURCE_DIR}/source ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(${name}_fuzzer PRIVATE Linnet::linnet)
endfunction()

# The formats are told apart by content, so one target serves each reader, from that one's seeds.
linnet_add_fuzzer(model model_fuzzer.cpp)

set(npy_sources npy_fuzzer.cpp)
if(LINNET_BUILD_FUZZERS)
  list(APPEND npy_sources ${PROJECT_SOURCE_DIR}/tools/command/npy.cpp)
endif()
linnet_add_fuzzer(npy ${npy_sources})

if(TARGET Linnet::text)
  linnet_add_fuzzer(text text_fuzzer.cpp)
  target_link_libraries(text_fuzzer PRIVATE Linnet::text)
  target_compile_definitions(text_fuzzer PRIVATE
    LINNET_DIGITS_MODEL="${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx")
endif()
