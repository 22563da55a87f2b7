linnet_add_python_test(include_direction_test)

include(${PROJECT_SOURCE_DIR}/cmake/KernelBuilds.cmake)
set(tier_objects "")
foreach(tier IN LISTS LINNET_BUILDS)
  string(APPEND tier_objects "$<JOIN:$<TARGET_OBJECTS:linnet_${tier}>,:>:")
endforeach()
linnet_add_python_test(tier_symbols_test NM=${CMAKE_NM} TIER_OBJECTS=${tier_objects})
set_tests_properties(tier_symbols_test PROPERTIES LABELS "tiers;uninstrumented")
