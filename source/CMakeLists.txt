include(${PROJECT_SOURCE_DIR}/cmake/Dependencies.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/KernelBuilds.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Schemas.cmake)

# Moves the files of `sources` that lie under the given folders, or have the given stems, into a
# list of their own.
function(linnet_take_folders list)
  list(JOIN ARGN "|" folders)
  set(${list} ${sources})
  list(FILTER ${list} INCLUDE REGEX "^(${folders})[/.]")
  list(FILTER sources EXCLUDE REGEX "^(${folders})[/.]")
  return(PROPAGATE ${list} sources)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
# cmake/KernelBuilds.cmake and text/CMakeLists.txt compile these.
list(FILTER sources EXCLUDE REGEX "^(backend/cpu/kernels/(simd|product)|text)/")
linnet_take_folders(mnn_sources compat/mnn)

# These are optimised for size. They are much of the library, and their code either works
# once for each model or input size, or only hands work to the kernels and to the system.
linnet_take_folders(loading_sources compat formats graph ops passes system
  backend/cpu/fusions/quantization backend/cpu/fusions/transposes
  backend/cpu/fusions/attention/attention_match backend/cpu/fusions/attention/fused_attention
  backend/cpu/fusions/epilogue_fusion backend/cpu/fusions/input_fusion)

linnet_add_schemas(linnet_schemas ${PROJECT_SOURCE_DIR}/schema)
add_library(linnet_private INTERFACE)
target_include_directories(linnet_private INTERFACE . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(linnet_private INTERFACE linnet_dependencies linnet_schemas)

add_library(linnet_running OBJECT ${sources})
target_link_libraries(linnet_running PRIVATE linnet_private)
# The hot loops are in the kernels, so what -O3 inlines and unrolls here would only add size, as
# would padding before functions and jumps, and a second unwind record for the cold part of each
# function. Loops stay aligned, and are still vectorised.
target_compile_options(linnet_running PRIVATE $<$<CONFIG:Release>:-O2>
  $<$<CXX_COMPILER_ID:GNU>:-fno-align-functions -fno-align-jumps
    -fno-reorder-blocks-and-partition -ftree-vectorize>)
set_source_files_properties(api/version.cpp PROPERTIES
  COMPILE_DEFINITIONS LINNET_VERSION="${PROJECT_VERSION}")

add_library(linnet_loading OBJECT ${loading_sources})
target_link_libraries(linnet_loading PRIVATE linnet_private)
target_compile_options(linnet_loading PRIVATE $<$<CONFIG:Release>:-Os>)

# An object of its own, so that test/emulation can link another in its place.
set_source_files_properties(system/cpu_features.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

linnet_add_kernel_builds(kernel_objects ${CMAKE_CURRENT_BINARY_DIR}/builds/kernel_builds.h)
set_source_files_properties(backend/cpu/kernels/kernels.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/builds)

set(public_headers
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

function(linnet_add_library target kind alias)
  add_library(${target} ${kind}
    $<TARGET_OBJECTS:linnet_running> $<TARGET_OBJECTS:linnet_loading> ${kernel_objects})
  add_library(Linnet::${alias} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME linnet EXPORT_NAME ${alias})
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} INTERFACE ${public_headers})
  target_link_libraries(${target} PRIVATE Threads::Threads)
endfunction()

linnet_add_library(linnet STATIC linnet)
linnet_add_library(linnet_shared SHARED shared)

# Options gain fields, so a program is compiled again for each minor release.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(linnet_shared PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${exports})
target_link_options(linnet_shared PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)

# The tables of kernels and operators take 100 KB of relocations, or 2 KB if those are packed. A
# library that is linked so needs glibc 2.36, so it is done only where that is what it links with.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS LINKER:-z,pack-relative-relocs LINKER:--fatal-warnings)
check_cxx_source_compiles([[
  #include <features.h>
  int main() { static_assert(__GLIBC_PREREQ(2, 36)); }]] LINNET_PACKS_RELOCATIONS)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(LINNET_PACKS_RELOCATIONS)
  target_link_options(linnet_shared PRIVATE LINKER:-z,pack-relative-relocs)
endif()

# MNN's interface. The link is private, so that its users need only C++11.
add_library(linnet_mnn STATIC ${mnn_sources})
add_library(Linnet::mnn ALIAS linnet_mnn)
set_target_properties(linnet_mnn PROPERTIES EXPORT_NAME mnn)
target_include_directories(linnet_mnn PUBLIC ${public_headers} PRIVATE .)
target_link_libraries(linnet_mnn PRIVATE linnet)

add_subdirectory(text)

# The library with its private headers, for tests and benchmarks.
add_library(linnet_internals INTERFACE)
target_link_libraries(linnet_internals INTERFACE linnet linnet_private)
