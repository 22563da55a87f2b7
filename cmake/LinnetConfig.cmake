# Gives Linnet::linnet (static), Linnet::shared, Linnet::mnn and, if it was built, Linnet::text.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/TextDependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LinnetTargets.cmake)
