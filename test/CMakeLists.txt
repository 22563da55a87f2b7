find_package(GTest REQUIRED)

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
endforeach()
