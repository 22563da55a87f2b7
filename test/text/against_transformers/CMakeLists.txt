find_package(nlohmann_json REQUIRED)
add_executable(text_probe text_probe.cpp)
target_link_libraries(text_probe PRIVATE Linnet::text nlohmann_json::nlohmann_json)

list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
foreach(name tokenizers_test chat_formats_test)
  linnet_add_python_test(${name} "EMULATOR=${emulator}" TEXT_PROBE=$<TARGET_FILE:text_probe>)
endforeach()
