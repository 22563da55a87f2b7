# The libraries that Linnet uses as headers only, as the interface target linnet_dependencies.

find_package(Threads REQUIRED)
find_path(LINNET_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_path(LINNET_HIGHWAY_INCLUDE hwy/highway.h REQUIRED)
find_path(LINNET_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)
find_path(LINNET_XXHASH_INCLUDE xxhash.h REQUIRED)

add_library(linnet_dependencies INTERFACE)
target_include_directories(linnet_dependencies SYSTEM INTERFACE ${LINNET_FLATBUFFERS_INCLUDE}
  ${LINNET_HIGHWAY_INCLUDE} ${LINNET_PROTOZERO_INCLUDE} ${LINNET_XXHASH_INCLUDE})

# In a static link, the host's own version of an inline function could replace Linnet's.
target_compile_definitions(linnet_dependencies INTERFACE
  flatbuffers=linnet_flatbuffers hwy=linnet_hwy protozero=linnet_protozero)
