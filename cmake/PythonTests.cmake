# Tests written in Python, where NumPy and ONNX themselves make the files that Linnet must read.

function(linnet_check_python result candidate)
  execute_process(COMMAND ${candidate} -c "import numpy, onnx, PIL"
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(LINNET_PYTHON python3 VALIDATOR linnet_check_python REQUIRED
  DOC "A Python that has NumPy, ONNX and Pillow")

# Runs NAME.py of the current folder as the test NAME. Further arguments are VARIABLE=VALUE.
function(linnet_add_python_test name)
  add_test(NAME ${name}
    COMMAND ${CMAKE_COMMAND} -E env ${ARGN} ${LINNET_PYTHON} -B -m unittest ${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()
