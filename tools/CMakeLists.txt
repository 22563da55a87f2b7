find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

file(GLOB command_sources CONFIGURE_DEPENDS command/*.cpp)
add_executable(linnet_command ${command_sources})
set_target_properties(linnet_command PROPERTIES
  OUTPUT_NAME linnet
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Beside the public API, the command uses base/ and system/, for its messages and files.
target_include_directories(linnet_command PRIVATE . ${PROJECT_SOURCE_DIR}/source)
target_include_directories(linnet_command SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(linnet_command PRIVATE
  Linnet::linnet CLI11::CLI11 nlohmann_json::nlohmann_json)

# stb's macros must not reach other files, and its code is not ours to lint.
set_source_files_properties(command/stb.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
