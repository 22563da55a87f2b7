# What earlier releases wrote, and programs written for them. Add to these; never change them.
add_executable(program_0_1 program_0_1.cpp)
target_link_libraries(program_0_1 PRIVATE Linnet::linnet)
add_test(NAME program_0_1 COMMAND program_0_1 ${CMAKE_CURRENT_SOURCE_DIR}/files/0.1)

if(LINNET_BUILD_TOOLS)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  linnet_add_python_test(saved_files_test "EMULATOR=${emulator}"
    LINNET=$<TARGET_FILE:linnet_command> PYTHONPATH=${PROJECT_SOURCE_DIR}/test/command)
endif()
