set(environment SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} CXX=${CMAKE_CXX_COMPILER}
  BUILD_TYPE=$<CONFIG>)
linnet_add_python_test(installed_test ${environment})
set_tests_properties(installed_test PROPERTIES LABELS uninstrumented)

# This builds the library again, so it runs only when asked for: ctest --preset from_source
add_test(NAME from_source_test CONFIGURATIONS FromSource
  COMMAND ${CMAKE_COMMAND} -E env ${environment} ${LINNET_PYTHON} -B -m unittest from_source_test
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(from_source_test PROPERTIES LABELS from_source TIMEOUT 1800
  FIXTURES_REQUIRED python)
