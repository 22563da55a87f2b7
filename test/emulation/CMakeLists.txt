# Runs suites on the AVX-512 and VNNI kernels, on any CPU that has AVX2. QEMU has neither extension,
# so the builds that need them are compiled again with the emulations in intrinsics.h. Their objects
# define the same symbols as the real ones, which the linker then leaves in the static library.
# Only the `emulated` presets build and run all this.

include(${PROJECT_SOURCE_DIR}/cmake/KernelBuilds.cmake)

add_library(linnet_emulated_cpu OBJECT EXCLUDE_FROM_ALL cpu_features.cpp)
target_link_libraries(linnet_emulated_cpu PRIVATE linnet_private)
set(emulated_objects $<TARGET_OBJECTS:linnet_emulated_cpu>)

foreach(build IN LISTS LINNET_BUILDS)
  # -mavx512f becomes -DEMULATE_avx512f.
  list(TRANSFORM LINNET_FLAGS_${build} REPLACE "^-m(avx512.*|avxvnni)$" "-DEMULATE_\\1"
    OUTPUT_VARIABLE flags)
  if(flags MATCHES EMULATE_)
    # With less optimisation, and inlining left to the compiler, this builds several times as fast.
    linnet_add_kernel_build(linnet_emulated_${build} ${build} ${flags} -DLINNET_EMULATED
      -O1 -Dalways_inline=unused -Dflatten=unused -Wno-psabi
      -include ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h)
    set_target_properties(linnet_emulated_${build} PROPERTIES
      EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
    list(APPEND emulated_objects $<TARGET_OBJECTS:linnet_emulated_${build}>)
  endif()
endforeach()

# Links a program's objects again, to the emulated builds and the libraries that follow.
function(linnet_add_emulated program)
  add_executable(${program}_emulated EXCLUDE_FROM_ALL
    $<TARGET_OBJECTS:${program}> ${emulated_objects})
  target_link_libraries(${program}_emulated PRIVATE ${ARGN})
endfunction()

add_custom_target(emulated_tests)
foreach(suite IN LISTS tier_suites)
  linnet_add_emulated(${suite} linnet_test_support GTest::gmock_main)
  add_dependencies(emulated_tests ${suite}_emulated)
  add_test(NAME ${suite}_emulated COMMAND ${suite}_emulated --gtest_brief=1 CONFIGURATIONS Emulated)
  set_property(TEST ${suite}_emulated PROPERTY LABELS emulated)
endforeach()

# For trying a whole model on a tier that this CPU lacks.
if(LINNET_BUILD_TOOLS)
  linnet_add_emulated(linnet_command linnet linnet_zip linnet_generation)
endif()
