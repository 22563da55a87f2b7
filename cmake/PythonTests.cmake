# Tests written in Python, where NumPy and ONNX themselves make the files that Linnet must read.
# CTest installs their packages before the first of them, so building needs no network.

set(LINNET_TEST_ENVIRONMENT ${PROJECT_BINARY_DIR}/python CACHE PATH
  "The virtual environment of the tests, which several builds may share")
set(LINNET_PYTHON ${LINNET_TEST_ENVIRONMENT}/bin/python)

add_test(NAME python_environment
  COMMAND ${PROJECT_SOURCE_DIR}/tools/python_environment.sh ${LINNET_TEST_ENVIRONMENT})
set_tests_properties(python_environment PROPERTIES FIXTURES_SETUP python)

# Runs NAME.py of the current folder as the test NAME. Further arguments are VARIABLE=VALUE.
function(linnet_add_python_test name)
  add_test(NAME ${name}
    COMMAND ${CMAKE_COMMAND} -E env ${ARGN} ${LINNET_PYTHON} -B -m unittest ${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED python)
endfunction()
