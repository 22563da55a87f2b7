# Tests take longer to optimise than to run. The library under test keeps its own flags.
add_compile_options(-O0)

if(CMAKE_CROSSCOMPILING)
  set(LINNET_GOOGLETEST_SOURCE /usr/src/googletest CACHE PATH "GoogleTest, to build for the target")
  add_subdirectory(${LINNET_GOOGLETEST_SOURCE} googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()

# The suites that the tsan and arm64 presets build and run: a label, and a target LABEL_tests.
set(suite_groups concurrency arithmetic)
set(concurrency_folders "^(threading|memory|api|text|backend/cpu$)")
set(arithmetic_folders "kernels|(^|/)ops|^text")
foreach(group IN LISTS suite_groups)
  add_custom_target(${group}_tests)
endforeach()

# The suites that depend most on the tier, which also run on emulations of the newest ones.
set(tier_folders "kernels|ops/(conv|matmul|pool)")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(linnet_test_support STATIC ${support_sources})
target_include_directories(linnet_test_support PUBLIC .)
target_compile_definitions(linnet_test_support PUBLIC LINNET_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_link_libraries(linnet_test_support PUBLIC linnet_internals GTest::gmock)

# Each folder with *_test.cpp files in it is one program and one CTest test: test/ops/conv gives
# ops_conv_test.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM test_sources REPLACE "/[^/]*$" "" OUTPUT_VARIABLE test_folders)
list(REMOVE_DUPLICATES test_folders)
if(NOT TARGET Linnet::text)
  list(REMOVE_ITEM test_folders text)
endif()
foreach(folder IN LISTS test_folders)
  string(REPLACE "/" "_" suite "${folder}_test")
  file(GLOB suite_sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${suite} ${suite_sources})
  target_link_libraries(${suite} PRIVATE linnet_test_support GTest::gmock_main)
  add_test(NAME ${suite} COMMAND ${suite} --gtest_brief=1)
  if(folder MATCHES "${tier_folders}")
    list(APPEND tier_suites ${suite})
  endif()
  if(CMAKE_CROSSCOMPILING_EMULATOR AND suite IN_LIST tier_suites)
    add_test(NAME ${suite}_on_every_tier
      COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu max $<TARGET_FILE:${suite}> --gtest_brief=1)
    set_property(TEST ${suite}_on_every_tier PROPERTY LABELS tiers)
  endif()
  foreach(group IN LISTS suite_groups)
    if(folder MATCHES "${${group}_folders}")
      add_dependencies(${group}_tests ${suite})
      set_property(TEST ${suite} APPEND PROPERTY LABELS ${group})
    endif()
  endforeach()
endforeach()

add_library(mnn_style_detector OBJECT compat/mnn/detector/detector.cpp)
set_target_properties(mnn_style_detector PROPERTIES CXX_STANDARD 11)
target_link_libraries(mnn_style_detector PUBLIC Linnet::mnn)
target_sources(compat_mnn_test PRIVATE formats/mnn_builder.cpp formats/model_bytes.cpp)
target_link_libraries(compat_mnn_test PRIVATE mnn_style_detector)

include(${PROJECT_SOURCE_DIR}/cmake/PythonTests.cmake)

set(onnx_cases ${LINNET_TEST_ENVIRONMENT}/onnx_cases)
add_test(NAME onnx_cases
  COMMAND ${LINNET_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/onnx_suite/write_cases.py ${onnx_cases})
set_tests_properties(onnx_cases PROPERTIES FIXTURES_REQUIRED python FIXTURES_SETUP onnx_cases)
set_tests_properties(onnx_suite_test PROPERTIES FIXTURES_REQUIRED onnx_cases)
target_compile_definitions(onnx_suite_test PRIVATE LINNET_ONNX_CASES="${onnx_cases}")

if(TARGET Linnet::text)
  target_sources(text_test PRIVATE
    core/allocation/heap_meter.cpp formats/gguf_builder.cpp formats/model_bytes.cpp)
  target_link_libraries(text_test PRIVATE Linnet::text)
  add_subdirectory(text/against_transformers)
endif()

add_subdirectory(promises)
add_subdirectory(structure)
if(TARGET linnet_avx512)
  add_subdirectory(emulation)
endif()
if(LINNET_INSTALL AND LINNET_BUILD_TOOLS AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(packaging)
endif()
if(LINNET_BUILD_TOOLS)
  add_subdirectory(against_onnxruntime)
  add_subdirectory(command)
  add_subdirectory(real_models)
endif()
