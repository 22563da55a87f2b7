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
set(concurrency_folders "^(threading|memory|api|backend/cpu$)")
set(arithmetic_folders "kernels|(^|/)ops")
foreach(group IN LISTS suite_groups)
  add_custom_target(${group}_tests)
endforeach()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(linnet_test_support STATIC ${support_sources})
target_include_directories(linnet_test_support PUBLIC .)
target_link_libraries(linnet_test_support PUBLIC linnet_internals GTest::gmock)

# Each folder with *_test.cpp files in it is one program and one CTest test: test/ops/linear gives
# ops_linear_test.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM test_sources REPLACE "/[^/]*$" "" OUTPUT_VARIABLE test_folders)
list(REMOVE_DUPLICATES test_folders)
foreach(folder IN LISTS test_folders)
  string(REPLACE "/" "_" suite "${folder}_test")
  file(GLOB suite_sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${suite} ${suite_sources})
  target_link_libraries(${suite} PRIVATE linnet_test_support GTest::gmock_main)
  add_test(NAME ${suite} COMMAND ${suite} --gtest_brief=1)
  foreach(group IN LISTS suite_groups)
    if(folder MATCHES "${${group}_folders}")
      add_dependencies(${group}_tests ${suite})
      set_property(TEST ${suite} APPEND PROPERTY LABELS ${group})
    endif()
  endforeach()
endforeach()

target_compile_definitions(core_allocation_test PRIVATE
  LINNET_DIGITS_MODEL="${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx")

add_library(mnn_style_detector OBJECT compat/mnn/detector/detector.cpp)
set_target_properties(mnn_style_detector PROPERTIES CXX_STANDARD 11)
target_link_libraries(mnn_style_detector PUBLIC Linnet::mnn)
target_sources(compat_mnn_test PRIVATE formats/mnn_builder.cpp formats/model_bytes.cpp)
target_link_libraries(compat_mnn_test PRIVATE mnn_style_detector)

include(${PROJECT_SOURCE_DIR}/cmake/PythonTests.cmake)
add_subdirectory(promises)
add_subdirectory(structure)
if(LINNET_INSTALL AND LINNET_BUILD_TOOLS AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(packaging)
endif()
if(LINNET_BUILD_TOOLS)
  add_subdirectory(command)
  add_subdirectory(real_models)
endif()
