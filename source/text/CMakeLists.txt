# Linnet::text, which is left out if the libraries that it needs are missing.

include(${PROJECT_SOURCE_DIR}/cmake/TextDependencies.cmake)
find_path(LINNET_PCRE2_INCLUDE pcre2.h)
find_path(LINNET_UTF8PROC_INCLUDE utf8proc.h)
find_path(LINNET_JSON_INCLUDE nlohmann/json.hpp)
foreach(part PCRE2 PCRE2_INCLUDE UTF8PROC UTF8PROC_INCLUDE JSON_INCLUDE)
  if(NOT LINNET_${part})
    message(STATUS "LINNET_${part} was not found, so there is no Linnet::text or `linnet generate`")
    return()
  endif()
endforeach()

file(GLOB text_sources CONFIGURE_DEPENDS *.cpp)
add_library(linnet_text STATIC ${text_sources})
add_library(Linnet::text ALIAS linnet_text)
set_target_properties(linnet_text PROPERTIES EXPORT_NAME text)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT LINNET_INSTALL)
  set_target_properties(linnet_text PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
target_include_directories(linnet_text PRIVATE ..)
target_include_directories(linnet_text SYSTEM PRIVATE
  ${LINNET_PCRE2_INCLUDE} ${LINNET_UTF8PROC_INCLUDE} ${LINNET_JSON_INCLUDE})
target_link_libraries(linnet_text PUBLIC linnet PRIVATE Linnet::pcre2 Linnet::utf8proc)
target_compile_options(linnet_text PRIVATE $<$<CONFIG:Release>:-O2>)

# A seed gives the same tokens everywhere only if no multiplication is fused with an addition.
set_source_files_properties(sampler.cpp PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;$<$<CONFIG:Release>:-O3>")
