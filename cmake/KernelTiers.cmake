# Compiles the SIMD kernels once for each tier of the target architecture. A tier that only adds
# instructions to its LINNET_BASE compiles just the files that its LINNET_FILES match.

# A sanitizer's checks on locals and references keep a kernel's vectors out of registers, and make
# it ten times as slow to compile. Those on the memory that it reads and writes remain.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  set(sanitizer_options -g0 -fno-sanitize-address-use-after-scope
    -fno-sanitize=null,alignment,pointer-overflow,object-size,vptr,bool,enum)
endif()
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  list(APPEND sanitizer_options -fno-sanitize=fuzzer-no-link)
endif()

set(integer_files "/(integer_[^/]*|table)[.]cpp$")
set(half_files "/(native_half_gemm|half_pack|gemm_tiles|epilogue)[.]cpp$")

macro(linnet_define_tier tier)
  cmake_parse_arguments(given "" "BASE;FILES" "FLAGS" ${ARGN})
  list(APPEND LINNET_TIERS ${tier})
  set(LINNET_BASE_${tier} ${given_BASE})
  set(LINNET_FILES_${tier} ${given_FILES})
  set(LINNET_FLAGS_${tier} ${LINNET_FLAGS_${given_BASE}} ${given_FLAGS})
endmacro()

set(LINNET_TIERS "")
linnet_define_tier(portable FLAGS -DHWY_COMPILE_ONLY_SCALAR)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  linnet_define_tier(sse4 FLAGS -DHWY_COMPILE_ONLY_STATIC -DHWY_DISABLE_PCLMUL_AES -msse4.2)
  linnet_define_tier(avx2 FLAGS ${LINNET_FLAGS_sse4} -mavx2 -mfma -mf16c -mbmi -mbmi2)
  linnet_define_tier(avx2_vnni BASE avx2 FILES ${integer_files} FLAGS -mavxvnni)
  linnet_define_tier(avx512 FLAGS ${LINNET_FLAGS_avx2}
    -mavx512f -mavx512cd -mavx512vl -mavx512dq -mavx512bw)
  linnet_define_tier(avx512_vnni BASE avx512 FILES ${integer_files} FLAGS -mavx512vnni)
  linnet_define_tier(avx512_bf16 BASE avx512 FILES ${half_files} FLAGS -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # Highway 1.0.3 compiles its NEON target only with +crypto. No kernel uses those instructions.
  set(armv82 -march=armv8.2-a+crypto+dotprod)
  # GCC's first scheduler moves every load of a step to its start, and the sums then spill.
  set(unscheduled $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  linnet_define_tier(neon FLAGS -DHWY_COMPILE_ONLY_STATIC -march=armv8-a+crypto)
  linnet_define_tier(neon_dot BASE neon FILES ${integer_files} FLAGS ${armv82})
  linnet_define_tier(neon_fp16 BASE neon FILES ${half_files} FLAGS ${armv82}+fp16 ${unscheduled})
  linnet_define_tier(neon_i8mm BASE neon FILES ${integer_files} FLAGS ${armv82}+i8mm)
  linnet_define_tier(neon_bf16 BASE neon FILES ${half_files} FLAGS ${armv82}+bf16 ${unscheduled})
endif()

# Sets `result` to the objects of all tiers.
function(linnet_add_kernel_tiers result)
  set(objects "")
  foreach(tier IN LISTS LINNET_TIERS)
    set(sources ${ARGN})
    if(LINNET_BASE_${tier})
      set(base ${LINNET_BASE_${tier}})
      list(FILTER sources INCLUDE REGEX ${LINNET_FILES_${tier}})
    else()
      set(base ${tier})
      list(FILTER sources EXCLUDE REGEX "/native_[^/]*$")
    endif()
    add_library(linnet_${tier} OBJECT ${sources})
    target_include_directories(linnet_${tier} PRIVATE ${PROJECT_SOURCE_DIR}/source)
    target_link_libraries(linnet_${tier} PRIVATE linnet_dependencies)
    target_compile_definitions(linnet_${tier} PRIVATE
      LINNET_TIER=${tier} LINNET_TIER_NAME="${tier}" LINNET_BASE=${base} LINNET_BASE_NAME="${base}")
    # Highway's assertions would need its library, and Linnet uses only its headers.
    target_compile_definitions(linnet_${tier} PRIVATE HWY_IS_DEBUG_BUILD=0)
    # Always optimised, so that no inline function is left to be shared between tiers. Contraction
    # is off so that a value gets the same bits whichever loop of a kernel computes it.
    target_compile_options(linnet_${tier} PRIVATE ${LINNET_FLAGS_${tier}} -O2 -ffp-contract=off
      ${sanitizer_options})
    list(APPEND objects $<TARGET_OBJECTS:linnet_${tier}>)
  endforeach()
  set(${result} ${objects} PARENT_SCOPE)
endfunction()
