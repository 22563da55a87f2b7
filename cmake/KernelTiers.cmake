# Compiles the SIMD kernels once for each tier of the target architecture. A tier that adds only
# integer instructions to its LINNET_BASE compiles just the integer_*.cpp kernels and its table.

set(LINNET_TIERS portable)
set(LINNET_FLAGS_portable -DHWY_COMPILE_ONLY_SCALAR)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  list(APPEND LINNET_TIERS sse4 avx2 avx2_vnni avx512 avx512_vnni)
  set(LINNET_FLAGS_sse4 -DHWY_COMPILE_ONLY_STATIC -DHWY_DISABLE_PCLMUL_AES -msse4.2)
  set(LINNET_FLAGS_avx2 ${LINNET_FLAGS_sse4} -mavx2 -mfma -mf16c -mbmi -mbmi2)
  set(LINNET_FLAGS_avx512 ${LINNET_FLAGS_avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw)
  set(LINNET_BASE_avx2_vnni avx2)
  set(LINNET_FLAGS_avx2_vnni ${LINNET_FLAGS_avx2} -mavxvnni)
  set(LINNET_BASE_avx512_vnni avx512)
  set(LINNET_FLAGS_avx512_vnni ${LINNET_FLAGS_avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND LINNET_TIERS neon neon_dot neon_i8mm)
  # Highway 1.0.3 compiles its NEON target only with +crypto. No kernel uses those instructions.
  set(LINNET_FLAGS_neon -DHWY_COMPILE_ONLY_STATIC -march=armv8-a+crypto)
  set(LINNET_BASE_neon_dot neon)
  set(LINNET_FLAGS_neon_dot -DHWY_COMPILE_ONLY_STATIC -march=armv8.2-a+crypto+dotprod)
  set(LINNET_BASE_neon_i8mm neon)
  set(LINNET_FLAGS_neon_i8mm -DHWY_COMPILE_ONLY_STATIC -march=armv8.2-a+crypto+dotprod+i8mm)
endif()

function(linnet_add_kernel_tiers library)
  foreach(tier IN LISTS LINNET_TIERS)
    set(base ${tier})
    set(sources ${ARGN})
    if(DEFINED LINNET_BASE_${tier})
      set(base ${LINNET_BASE_${tier}})
      list(FILTER sources INCLUDE REGEX "/(integer_[^/]*|table)[.]cpp$")
    endif()
    add_library(linnet_${tier} OBJECT ${sources})
    target_include_directories(linnet_${tier} PRIVATE ${PROJECT_SOURCE_DIR}/source)
    target_compile_definitions(linnet_${tier} PRIVATE
      LINNET_TIER=${tier} LINNET_TIER_NAME="${tier}" LINNET_BASE=${base} LINNET_BASE_NAME="${base}")
    # Always optimised, so that no inline function is left to be shared between tiers. Contraction
    # is off so that a value gets the same bits whichever loop of a kernel computes it.
    target_compile_options(linnet_${tier} PRIVATE ${LINNET_FLAGS_${tier}} -O2 -ffp-contract=off)
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:linnet_${tier}>)
  endforeach()
endfunction()
