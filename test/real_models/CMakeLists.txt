add_executable(decoder_steps decoder_steps.cpp ../core/allocation/heap_meter.cpp)
target_link_libraries(decoder_steps PRIVATE linnet_test_support)

set(text_tests text/against_transformers)

# These fetch packages and models, so they run only when asked for: ctest --preset real_models
add_test(NAME real_models CONFIGURATIONS RealModels
  COMMAND ${CMAKE_COMMAND} -E env LINNET=$<TARGET_FILE:linnet_command>
    DECODER_STEPS=$<TARGET_FILE:decoder_steps>
    TEXT_PROBE=${PROJECT_BINARY_DIR}/test/${text_tests}/text_probe
    PYTHONPATH=${PROJECT_SOURCE_DIR}/benchmark:../command:../${text_tests} python3 -B main.py
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(real_models PROPERTIES LABELS real_models SKIP_RETURN_CODE 77 TIMEOUT 3600)
