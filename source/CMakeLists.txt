include(${PROJECT_SOURCE_DIR}/cmake/KernelTiers.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Schemas.cmake)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
set(simd_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "/kernels/simd/[^/]*$")
file(GLOB compat_sources CONFIGURE_DEPENDS compat/*.cpp)
list(REMOVE_ITEM sources ${simd_sources} ${compat_sources})

add_library(linnet STATIC ${sources})
add_library(Linnet::linnet ALIAS linnet)
target_compile_features(linnet PUBLIC cxx_std_20)
target_include_directories(linnet PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_link_libraries(linnet PRIVATE Threads::Threads)
set_source_files_properties(api/version.cpp PROPERTIES
  COMPILE_DEFINITIONS LINNET_VERSION="${PROJECT_VERSION}")
linnet_add_schemas(linnet_schemas ${PROJECT_SOURCE_DIR}/schema)
target_link_libraries(linnet PRIVATE $<BUILD_INTERFACE:linnet_schemas>)
linnet_add_kernel_tiers(linnet ${simd_sources})

# MNN's interface. The link is private, so that its users need only C++11.
add_library(linnet_mnn STATIC ${compat_sources})
add_library(Linnet::mnn ALIAS linnet_mnn)
set_target_properties(linnet_mnn PROPERTIES EXPORT_NAME mnn)
target_include_directories(linnet_mnn
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE .)
target_link_libraries(linnet_mnn PRIVATE linnet)

# The library with its private headers, for tests and benchmarks.
add_library(linnet_internals INTERFACE)
target_include_directories(linnet_internals INTERFACE .)
target_link_libraries(linnet_internals INTERFACE linnet linnet_schemas)
