# The SIMD kernels are compiled several times, for different CPU features. This file lists those
# builds, and source/backend/cpu/kernels/kernels.h says how one is chosen at run time.

# Declares a build. Where a CPU can run two that hold the same family, the later one is taken.
#   EXTENDS  an earlier build, whose features and flags this one has too
#   NEEDS    the CpuFeatures that it adds
#   FOLDERS  what it compiles of kernels/simd/ and kernels/product/: `general` is the files directly
#            in them, and any other word a subfolder. Every build compiles the subfolder `common`.
macro(linnet_declare_build build)
  cmake_parse_arguments(given "" "EXTENDS" "NEEDS;FOLDERS;FLAGS" ${ARGN})
  list(APPEND LINNET_BUILDS ${build})
  set(LINNET_NEEDS_${build} ${LINNET_NEEDS_${given_EXTENDS}} ${given_NEEDS})
  set(LINNET_FLAGS_${build} ${LINNET_FLAGS_${given_EXTENDS}} ${given_FLAGS})
  set(LINNET_FOLDERS_${build} common ${given_FOLDERS})
endmacro()

set(LINNET_BUILDS "")
linnet_declare_build(portable FOLDERS general integer FLAGS -DHWY_COMPILE_ONLY_SCALAR)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  linnet_declare_build(sse4 NEEDS kSse4 FOLDERS general integer
    FLAGS -DHWY_COMPILE_ONLY_STATIC -DHWY_DISABLE_PCLMUL_AES -msse4.2)
  linnet_declare_build(avx2 EXTENDS sse4 NEEDS kAvx2 FOLDERS general integer
    FLAGS -mavx2 -mfma -mf16c -mbmi -mbmi2)
  linnet_declare_build(avx2_vnni EXTENDS avx2 NEEDS kAvx2Vnni FOLDERS integer FLAGS -mavxvnni)
  linnet_declare_build(avx512 EXTENDS avx2 NEEDS kAvx512 FOLDERS general integer
    FLAGS -mavx512f -mavx512cd -mavx512vl -mavx512dq -mavx512bw)
  linnet_declare_build(avx512_vnni EXTENDS avx512 NEEDS kAvx512Vnni FOLDERS integer
    FLAGS -mavx512vnni)
  linnet_declare_build(avx512_bf16 EXTENDS avx512 NEEDS kAvx512Bf16 FOLDERS half
    FLAGS -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # Highway 1.0.3 compiles its NEON target only with +crypto. No kernel uses those instructions.
  set(armv82 -march=armv8.2-a+crypto)
  # GCC's first scheduler moves every load of a step to its start, and the sums then spill.
  set(unscheduled $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  file(GLOB coded ${PROJECT_SOURCE_DIR}/source/backend/cpu/kernels/product/integer/coded_*.cpp)
  set_source_files_properties(${coded} PROPERTIES COMPILE_OPTIONS "${unscheduled}")
  linnet_declare_build(neon NEEDS kNeon FOLDERS general integer
    FLAGS -DHWY_COMPILE_ONLY_STATIC -march=armv8-a+crypto)
  linnet_declare_build(neon_dot EXTENDS neon NEEDS kNeonDot FOLDERS integer FLAGS ${armv82}+dotprod)
  linnet_declare_build(neon_fp16 EXTENDS neon NEEDS kNeonFp16 FOLDERS half
    FLAGS ${armv82}+fp16 ${unscheduled})
  linnet_declare_build(neon_i8mm EXTENDS neon_dot NEEDS kNeonI8mm FOLDERS integer
    FLAGS ${armv82}+dotprod+i8mm)
  linnet_declare_build(neon_bf16 EXTENDS neon NEEDS kNeonBf16 FOLDERS half
    FLAGS ${armv82}+bf16 ${unscheduled})
endif()

# A sanitizer's checks on locals and references keep a kernel's vectors out of registers, and make
# it ten times as slow to compile. Those on the memory that it reads and writes remain.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  set(sanitizer_options -g0 -fno-sanitize-address-use-after-scope
    -fno-sanitize=null,alignment,pointer-overflow,object-size,vptr,bool,enum)
endif()
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  list(APPEND sanitizer_options -fno-sanitize=fuzzer-no-link)
endif()

# Sets `result` to the source files in one of a build's FOLDERS.
function(linnet_glob_kernels result folder)
  set(kernels ${PROJECT_SOURCE_DIR}/source/backend/cpu/kernels)
  string(REGEX REPLACE "^general$" "" subfolder ${folder})
  file(GLOB sources CONFIGURE_DEPENDS
    ${kernels}/simd/${subfolder}/*.cpp ${kernels}/product/${subfolder}/*.cpp)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Adds the object library `target`, which compiles a build with the flags that follow.
function(linnet_add_kernel_build target build)
  add_library(${target} OBJECT)
  foreach(folder IN LISTS LINNET_FOLDERS_${build})
    linnet_glob_kernels(sources ${folder})
    target_sources(${target} PRIVATE ${sources})
    string(TOUPPER LINNET_BUILDS_${folder} mark)
    target_compile_definitions(${target} PRIVATE ${mark})
  endforeach()
  list(TRANSFORM LINNET_NEEDS_${build} PREPEND CpuFeature:: OUTPUT_VARIABLE needs)
  list(JOIN needs "," needs)
  target_compile_definitions(${target} PRIVATE
    LINNET_BUILD=${build} LINNET_BUILD_NAME="${build}" LINNET_BUILD_NEEDS=${needs})
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/source ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE linnet_dependencies)
  # Highway's assertions would need its library, and Linnet uses only its headers.
  target_compile_definitions(${target} PRIVATE HWY_IS_DEBUG_BUILD=0)
  # Always optimised, so that no inline function is left to be shared between builds. Contraction
  # is off so that a value gets the same bits whichever loop of a kernel computes it.
  target_compile_options(${target} PRIVATE -O2 -ffp-contract=off ${sanitizer_options} ${ARGN})
  # Loops are aligned, but few CPUs run these two builds, which need not pad all else too.
  if(build MATCHES "^(portable|sse4)$")
    target_compile_options(${target} PRIVATE
      $<$<CXX_COMPILER_ID:GNU>:-fno-align-functions -fno-align-jumps>)
  endif()
endfunction()

# Adds every build and sets `result` to their objects. Writes their list, best first, to `header`.
function(linnet_add_kernel_builds result header)
  set(objects "")
  set(declarations "")
  set(addresses "")
  foreach(build IN LISTS LINNET_BUILDS)
    linnet_add_kernel_build(linnet_${build} ${build} ${LINNET_FLAGS_${build}})
    list(APPEND objects $<TARGET_OBJECTS:linnet_${build}>)
    string(APPEND declarations "namespace ${build} { extern const Build kBuild; }\n")
    string(PREPEND addresses "&${build}::kBuild, ")
  endforeach()
  file(CONFIGURE OUTPUT ${header} CONTENT [[
// Written by cmake/KernelBuilds.cmake.
#pragma once
#include "backend/cpu/kernels/kernels.h"
namespace linnet::kernels {
${declarations}inline constexpr const Build* kBuilds[] = {${addresses}};
}
]])
  set(${result} ${objects} PARENT_SCOPE)
endfunction()
