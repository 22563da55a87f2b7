find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

# A cross build seldom has libzip for its target, so the command can do without .npz files.
# Debian's libzip-config.cmake asks for programs that its package does not depend on.
find_library(LINNET_LIBZIP zip)
find_path(LINNET_LIBZIP_INCLUDE zip.h)
add_library(linnet_zip INTERFACE)
if(LINNET_LIBZIP AND LINNET_LIBZIP_INCLUDE)
  target_compile_definitions(linnet_zip INTERFACE LINNET_HAS_LIBZIP)
  target_include_directories(linnet_zip SYSTEM INTERFACE ${LINNET_LIBZIP_INCLUDE})
  target_link_libraries(linnet_zip INTERFACE ${LINNET_LIBZIP})
else()
  message(STATUS "libzip was not found, so the linnet command will not read .npz files")
endif()

add_library(linnet_generation INTERFACE)
if(TARGET Linnet::text)
  target_compile_definitions(linnet_generation INTERFACE LINNET_HAS_TEXT)
  target_link_libraries(linnet_generation INTERFACE Linnet::text)
endif()

file(GLOB command_sources CONFIGURE_DEPENDS command/*.cpp)
add_executable(linnet_command ${command_sources})
set_target_properties(linnet_command PROPERTIES
  OUTPUT_NAME linnet
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Beside the public API, the command uses base/ and system/, for its messages and files.
target_include_directories(linnet_command PRIVATE . ${PROJECT_SOURCE_DIR}/source)
target_include_directories(linnet_command SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(linnet_command PRIVATE
  Linnet::linnet CLI11::CLI11 nlohmann_json::nlohmann_json linnet_zip linnet_generation)

# stb's macros must not reach other files, and its code is not ours to lint.
set_source_files_properties(command/stb.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
