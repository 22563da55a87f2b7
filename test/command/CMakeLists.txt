file(GLOB command_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.py)
list(TRANSFORM command_tests REPLACE "\\.py$" "")
if(NOT TARGET Linnet::text)
  list(REMOVE_ITEM command_tests generate_test)
endif()
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
foreach(name IN LISTS command_tests)
  linnet_add_python_test(${name} "EMULATOR=${emulator}" PROCESSOR=${CMAKE_SYSTEM_PROCESSOR}
    LINNET=$<TARGET_FILE:linnet_command> EXAMPLES=${PROJECT_BINARY_DIR}/examples)
endforeach()
set_tests_properties(emulated_cpus_test PROPERTIES LABELS "tiers;uninstrumented")

foreach(example classify classify_c)
  add_test(NAME ${example}_example
    COMMAND ${example} ${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx)
  set_tests_properties(${example}_example PROPERTIES PASS_REGULAR_EXPRESSION "^digit 3, [^\n]*\n$")
endforeach()
